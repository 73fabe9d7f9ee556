"""What the page shows: the board, the returns, and what the person's agent observes."""

import base64
from typing import Any

import cv2

from visualizer.core import Array, Transition
from visualizer.episodes.data import GRID, EpisodeData
from visualizer.episodes.observations import ObservationLayout
from visualizer.policies.human import Turn
from visualizer.render.numbers import short
from visualizer.render.palette import line_colors
from visualizer.render.player.packing import packed_grid
from visualizer.render.sharing import for_sharing


def board_of(transition: Transition, so_far: EpisodeData) -> dict[str, Any]:
    """Return the picture and each agent's return after the latest step."""
    frame, totals, colors = transition.frame(0), for_sharing(so_far).totals, line_colors(so_far)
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
    return {"frame": None if frame is None else _png(frame), "agents": agents, **moment}


def seat_of(turn: Turn) -> dict[str, Any]:
    """Return what the agent observes, and what it was just told."""
    own, layout = turn.step.agents[turn.agent], ObservationLayout(turn.env.agent_spec(turn.agent))
    columns = layout.columns(own.observation)
    numbers = map(short, columns["observation"][0].tolist()) if layout.names else ()
    told = {key: short(values.item(0)) for key, values in own.infos.items()}
    told |= {key: texts[0] for key, texts in own.texts.items()}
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
