"""Turn the dicts that the copies of an env return into columns over the lanes, and back.

The values of all agents and lanes are converted together, in one call of NumPy for each kind. An
agent's column is then a slice of the result.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from visualizer.adapters.env_apis import ByAgent, EnvStep
from visualizer.core import COMMON, AgentId, AgentStep, Array, Info, Mask
from visualizer.errors import UserError
from visualizer.infos import NUMBERS, PLAIN, InfoKeeper
from visualizer.spaces.batches import copied, objects
from visualizer.spaces.packing import packed

Cell = tuple[AgentId, int, EnvStep]  # an agent, a lane that mentions it, and that lane's step
ENDED = EnvStep({}, {}, {}, {}, over=True)  # This stands for the step of a lane that has ended.
_DICTS = (dict, Mapping)  # This is checked for every info, so the slow abstract class comes last.
_NO_INFO: Info = {}


def gathered(
    env_steps: Sequence[EnvStep], done: Mask, keeper: InfoKeeper
) -> dict[AgentId, AgentStep]:
    """Return the step of each agent that is observed, paid or flagged in any lane."""
    mentions = _mentions(env_steps)
    if not (cells := [*chain.from_iterable(mentions.values())]):
        return {}
    seen = [each.observations.get(agent) for agent, _, each in cells]
    paid = _paid([each.rewards.get(agent) for agent, _, each in cells], cells)
    raw = [
        dict(info) if isinstance(info := each.infos.get(agent, _NO_INFO), _DICTS) else {}
        for agent, _, each in cells
    ]
    kept, lanes = keeper.kept(raw, (lane for _, lane, _ in cells)), len(done)
    staying = [len(e.observations) for e in env_steps if not (e.left and any(e.left.values()))]
    if sum(staying) == len(mentions) * lanes:  # Every lane observes all agents, and none leaves.
        everywhere, observations = _everywhere(lanes), _observed(seen, lanes)
        masks: Sequence[Any] = [(everywhere, ~done, everywhere, done)] * len(mentions)
    else:
        spread = _Spread(mentions, lanes)
        observations = list(spread.column(_copies(seen)).reshape(-1, lanes))
        paid, raw, kept = spread.column(paid), spread.infos(raw), spread.infos(kept)
        masks = _masks(cells, spread, done)
    steps = {}
    for row, agent in enumerate(mentions):
        (is_seen, acts, present, left), own = masks[row], slice(row * lanes, (row + 1) * lanes)
        steps[agent] = AgentStep(
            observations[row], is_seen, acts, present, paid[own], left, raw[own], kept[own]
        )
    return steps


def _mentions(env_steps: Sequence[EnvStep]) -> dict[AgentId, list[Cell]]:
    """Return each agent's cells, with the agents in the order in which they first appear."""
    mentions = defaultdict(list)
    for lane, each in enumerate(env_steps):
        if each is not ENDED:
            for agent in {**each.observations, **each.rewards, **each.left}:
                mentions[agent].append((agent, lane, each))
    return mentions


class _Spread:
    """Puts the values of some cells in their places, among those of all agents in all lanes."""

    def __init__(self, mentions: Mapping[AgentId, Sequence[Cell]], lanes: int) -> None:
        own = enumerate(mentions.values())
        self._places = [row * lanes + lane for row, cells in own for _, lane, _ in cells]
        self._index, self._size = np.array(self._places), len(mentions) * lanes

    def column(self, values: Array) -> Array:
        shape = (self._size, *values.shape[1:])
        wide = np.empty(shape, object) if values.dtype == object else np.zeros(shape, values.dtype)
        wide[self._index] = values
        return wide

    def infos(self, infos: Sequence[Info]) -> list[Any]:
        wide: list[Info] = [{}] * self._size
        for place, info in zip(self._places, infos, strict=True):
            wide[place] = info
        return wide


def of_no_agent(
    env_steps: Sequence[EnvStep], attributes: Mapping[int, ByAgent], keeper: InfoKeeper
) -> AgentStep | None:
    """Return a step with the infos of no agent, and the attributes that were read in each lane."""
    found = {
        lane: {f"{COMMON}.{key}": value for key, value in each.infos["__common__"].items()}
        for lane, each in enumerate(env_steps)
        if "__common__" in each.infos and isinstance(each.infos["__common__"], _DICTS)
    }
    if not (found or attributes):
        return None
    lanes, nowhere = range(len(env_steps)), np.zeros(len(env_steps), bool)
    present = np.array([lane in found or lane in attributes for lane in lanes])
    raw = [{**found.get(lane, {}), **attributes.get(lane, {})} for lane in lanes]
    nothing, no_reward = np.empty(len(lanes), object), np.zeros(len(lanes))
    return AgentStep(
        nothing, nowhere, nowhere, present, no_reward, nowhere, raw, keeper.kept(raw, lanes)
    )


def actions_by_lane(actions: Mapping[AgentId, Array]) -> dict[AgentId, Any]:
    """Return copies of each agent's actions, which the env may change."""
    return {
        agent: _copies(column) if column.dtype.hasobject else column.copy()
        for agent, column in actions.items()
    }


def _copies(values: Iterable[Any]) -> Array:
    return objects(list(map(copied, values)))


def _observed(cells: Sequence[Any], lanes: int) -> Sequence[Array]:
    """Return each agent's column of copies, since an env may later change what it has returned."""
    starts = range(0, len(cells), lanes)
    if (whole := packed(cells)) is not None:
        return [whole[start : start + lanes] for start in starts]
    if len(cells) == lanes:
        return [_copies(cells)]
    return [_observed(cells[start : start + lanes], lanes)[0] for start in starts]


def _masks(cells: Sequence[Cell], spread: _Spread, done: Mask) -> list[Sequence[Mask]]:
    """Return for each agent where it is observed, acts, is present and has left."""
    flags = [
        (
            True,
            agent in each.observations,
            each.rewards.get(agent) is not None,
            bool(each.left.get(agent)),
        )
        for agent, _, each in cells
    ]
    table = np.frombuffer(bytearray(chain.from_iterable(flags)), bool).reshape(-1, 4)
    mentioned, observed, paid, leaves = spread.column(table).T.reshape(4, -1, len(done)).copy()
    left = mentioned & (leaves | done)
    return list(zip(observed, observed & ~left, observed | paid, left, strict=True))


@cache
def _everywhere(lanes: int) -> Mask:
    """Return a mask of all lanes. It is shared, so it cannot be changed."""
    mask = np.ones(lanes, bool)
    mask.flags.writeable = False
    return mask


def _paid(rewards: Sequence[Any], cells: Sequence[Cell]) -> Array:
    """Return the reward of each cell as a number."""
    if not PLAIN.issuperset(map(type, rewards)):
        pairs = zip(rewards, cells, strict=True)
        rewards = [0.0 if each is None else _number(each, agent) for each, (agent, _, _) in pairs]
    return np.array(rewards, float)


def _number(reward: Any, agent: AgentId) -> Any:
    if isinstance(reward, NUMBERS):
        return reward
    with suppress(TypeError, ValueError):
        values = np.asarray(reward)
        if values.size == 1 and values.dtype.kind not in "US":
            return float(values.item())
    raise UserError(
        f"The env paid agent {agent!r} the reward {reward!r:.80}, which is not one number. Make "
        "it pay a single number, for example with a wrapper that weighs the parts and puts them "
        "in the infos."
    )
