"""What the page shows: the board, the returns, the agent's observation and its controls."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
import tree
from gymnasium.spaces import Box, Discrete

from visualizer.core import Array, Space, Transition
from visualizer.episodes.data import GRID, EpisodeData
from visualizer.episodes.observations import ObservationLayout, Part, parts_of
from visualizer.errors import UserError, listed
from visualizer.infos import infos_of
from visualizer.options.playing import PlayOptions
from visualizer.policies.human import HUMAN, Turn
from visualizer.policies.random_play import legal_actions
from visualizer.render.numbers import short
from visualizer.render.palette import line_colors
from visualizer.render.player.packing import packed_grid
from visualizer.render.sharing import for_sharing
from visualizer.spaces.batches import as_column, as_member, choices, first_action, map_leaves

MAX_SLIDERS = 64
_ARROWS = ("ArrowUp", "ArrowRight", "ArrowDown", "ArrowLeft")
_ARROW_NAMES = (
    ("up", "north", "forward"),
    ("right", "east"),
    ("down", "south", "back"),
    ("left", "west"),
)
_KEYS_BY_NAME = {
    name: key for key, names in zip(_ARROWS, _ARROW_NAMES, strict=True) for name in names
}


_KEYS_BY_NAME |= {"turn left": "q", "turn right": "e", "fire": "f", "clean": "c"}
_SPARE_KEYS = "0123456789abdgijklmoprstvwxyz"  # The page keeps h, n and u for itself.


def controls_of(turn: Turn, idle: Array | None) -> dict[str, Any]:
    """Return the buttons or the sliders, and the numbers of the action that is advised."""
    space, advice = _space(turn), turn.advice
    advised = None if advice is None else _numbers(advice.action[0])
    if advice and advice.probabilities is not None and advice.q_values is None:
        chances = np.nan_to_num(advice.probabilities[0])
        advised = [float(first_action(space) + chances.argmax())] if chances.any() else advised
    value = None if advice is None or advice.value is None else short(advice.value.item(0))
    hint = advised and {"numbers": advised, "value": value}
    if isinstance(space, Discrete):
        return {"buttons": list(_buttons(turn, space, idle)), "sliders": [], "advice": hint}
    sliders = [each for part in parts_of(space) for each in _sliders(part)]
    if len(sliders) > MAX_SLIDERS:
        raise UserError(
            f"The action of agent {turn.agent!r} has {len(sliders):,} numbers, and `human` can set "
            f"at most {MAX_SLIDERS}. Seat a function of yours instead."
        )
    return {"buttons": [], "sliders": sliders, "advice": hint}


def idle_action(turn: Turn, options: PlayOptions) -> Array | None:
    """Return the action that does nothing as a column of one row, if it is known and legal."""
    given, declared = options.idle_action, turn.env.agent_spec(turn.agent).idle_action
    idle = declared if given is None else given
    return None if idle is None else action_from(turn, _numbers(idle))


def action_from(turn: Turn, numbers: Any) -> Array | None:
    """Return the action with these numbers as a column of one row, or None if it is not legal."""
    space = _space(turn)
    with suppress(ValueError, TypeError, OverflowError):
        sizes = [part.size for part in parts_of(space)]
        parts = iter(np.split(np.array(numbers, float).reshape(sum(sizes)), np.cumsum(sizes)[:-1]))
        action = as_member(space, map_leaves(lambda leaf: next(parts).reshape(leaf.shape), space))
        if (legal := _legal(turn, space)) is not None:
            starts = np.cumsum([0, *choices(space)[:-1]]) - np.ravel(getattr(space, "start", 0))
            if not legal[starts + np.ravel(action)].all():
                return None
        return as_column(space, [action])
    return None


def _space(turn: Turn) -> Space:
    if (space := turn.env.agent_spec(turn.agent).action_space) is None:
        raise UserError(f"The env declares no action space for agent {turn.agent!r}. Give it one.")
    return space


def _legal(turn: Turn, space: Space) -> Array | None:
    legal = (
        legal_actions(turn.agent, turn.step.agents[turn.agent], space) if choices(space) else None
    )
    return legal[0] if legal is not None and legal.any() else None


def _numbers(action: Any) -> list[float]:
    return [float(number) for part in tree.flatten(action) for number in np.ravel(part)]


def _buttons(turn: Turn, space: Any, idle: Array | None) -> Iterator[dict[str, Any]]:
    """Yield a button for each legal action. An action has the same key at every step."""
    actions = range(int(space.start), int(space.start + space.n))
    given = turn.env.agent_spec(turn.agent).action_names
    names = {each: str(each) for each in actions} | dict(
        zip(actions, map(str, () if given is None else given), strict=False)
    )
    keys, legal = _keys(turn, names, idle), _legal(turn, space)
    chances = None if turn.advice is None else turn.advice.probabilities
    for place, action in enumerate(actions):
        if legal is None or legal[place]:
            chance = None if chances is None else float(np.nan_to_num(chances[0, place]))
            yield {
                "number": action,
                "name": names[action],
                "key": keys.get(action),
                "chance": chance,
            }


def _keys(turn: Turn, names: dict[int, str], idle: Array | None) -> dict[int, str]:
    known = ((action, _KEYS_BY_NAME.get(name.lower())) for action, name in names.items())
    keys = {action: key for action, key in known if key}
    # In the built-in games a move depends on where the agent faces, and an arrow on the board only.
    if moves := getattr(getattr(turn.env, "env", turn.env), "moves_on_board", None):
        keys |= dict(zip(moves(turn.agent, 0), _ARROWS, strict=True))
    keys |= {} if idle is None else {int(idle[0]): " "}
    return dict(zip(names, _SPARE_KEYS, strict=False)) | keys


def _sliders(part: Part) -> Iterator[dict[str, Any]]:
    leaf: Any = part.space
    if isinstance(leaf, Box):
        lows, highs = np.ravel(leaf.low), np.ravel(leaf.high)
    else:
        lows = np.broadcast_to(np.ravel(getattr(leaf, "start", 0)), part.size)
        highs = lows + np.array(choices(leaf) or [2] * part.size) - 1
    names = (f"action{name}" if name[0] == "[" else name for name in part.number_names())
    for name, *ends in zip(names, lows.tolist(), highs.tolist(), strict=True):
        low, high = (each if np.isfinite(each) else None for each in ends)
        yield {"name": name, "low": low, "high": high, "isWhole": leaf.dtype.kind != "f"}


def board_of(transition: Transition, so_far: EpisodeData) -> dict[str, Any]:
    """Return the picture and each agent's return after the latest step."""
    totals, colors = for_sharing(so_far).totals, line_colors(so_far)
    places, extent = transition.positions([0]), transition.extent(0)
    marks: dict[str, list[float]] = {}
    for agent, ((x, y),) in places.items() if extent else ():
        assert extent
        left, right, bottom, top = extent
        shares = [float((x - left) / (right - left)), float((y - top) / (bottom - top))]
        marks |= {str(agent): shares} if all(0 <= each <= 1 for each in shares) else {}
    agents = [
        {
            "name": each.agent,
            "policy": each.played_by,
            "return": short(each.reward),
            "color": so_far.appearance[each.agent].color,
            "lineColor": colors[each.agent],
            "place": marks.get(each.agent),
        }
        for each in totals.agents
    ]
    moment = {"episode": totals.episode, "seed": str(totals.seed), "step": totals.steps}
    return {"frame": frame_of(transition), "agents": agents, **moment}


def outcome_of(so_far: EpisodeData) -> str:
    """Say who has won a game in which one side's gain is the other's loss."""
    agents = so_far.totals.agents
    ours, theirs = (
        [e.reward for e in agents if (e.policy == HUMAN) == own] for own in (True, False)
    )
    if not (ours and theirs) or not np.isclose(sum(ours), -sum(theirs)):
        return f"Your return is {short(sum(ours))}." if ours else ""
    if sum(ours) < 0:
        return f"You lost, to {listed([each.agent for each in agents if each.reward > 0], 4)}."
    return "You won." if sum(ours) else "It is a draw."


def frame_of(transition: Transition) -> str | None:
    """Return the picture after the latest step, if the env has one."""
    return None if (frame := transition.frame(0)) is None else _png(frame)


def seat_of(turn: Turn) -> dict[str, Any]:
    """Return what the agent observes, and what it was just told."""
    own, layout = turn.step.agents[turn.agent], ObservationLayout(turn.env.agent_spec(turn.agent))
    columns = layout.columns(own.observation)
    numbers = map(short, columns["observation"][0].tolist()) if layout.names else ()
    infos = infos_of(own)
    told = {key: short(values.item(0)) for key, values in infos.numbers()}
    told |= {key: texts[0] for key, texts in infos.texts.items()}
    return {
        "agent": str(turn.agent),
        "view": _png(columns["view"][0]) if "view" in columns else None,
        "grids": [
            packed_grid(k.removeprefix(GRID), v) for k, v in columns.items() if k.startswith(GRID)
        ],
        "numbers": list(zip(layout.names, numbers, strict=True)),
        "facts": [("reward", short(own.reward.item(0))), *told.items()],
    }


def _png(picture: Array) -> str:
    _, content = cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    return f"data:image/png;base64,{base64.b64encode(content.tobytes()).decode()}"
