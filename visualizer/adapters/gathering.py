"""Turn the dicts that the copies of an env return into columns over the lanes, and back.

Most copies name the same agents on a given step. Those are entered together, one agent at a time,
because a loop over every agent in every lane would take as long as a small env's own step.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cache, lru_cache
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from visualizer.adapters.env_apis import EnvStep
from visualizer.core import COMMON, AgentId, AgentStep, Array, InnerKey, Mask
from visualizer.errors import UserError
from visualizer.spaces.batches import copied, objects

# An info may have a new key for every order or vehicle, so the keys of an episode are limited too.
MAX_LISTED, MAX_INNER_KEYS, MAX_TEXT = 32, 256, 200
# These types are checked for every agent and step, so the slow abstract class comes last.
NUMBERS = (float, int, np.floating, np.integer, np.bool_, Real)
_FOR_THE_POLICY = "action_mask"
_FLAGS, _LISTS = frozenset([bool, np.bool_]), (list, tuple)
_PLAIN = frozenset([int, float, bool, np.bool_, np.int32, np.int64, np.float32, np.float64])
_DICTS = (dict, Mapping)  # This is checked for every info, so the slow abstract class comes last.


class InfoReader:
    """Enters the infos of one episode into its lane."""

    def __init__(self, lane: int, lanes: int) -> None:
        self._lane, self._absent = lane, _filled(lanes, np.nan)
        self._inner_keys: dict[str, InnerKey] = {}

    def enter(self, step: AgentStep, info: Mapping[Any, Any]) -> None:
        """Enter each number and each text of `info` under its dotted key."""
        lane, columns = self._lane, step.infos
        for key, value in info.items():
            if type(value) in _PLAIN and key in columns and value == value:
                columns[key][lane] = value  # This is by far the commonest case.
            elif type(value) not in _LISTS and isinstance(value, NUMBERS):
                self._enter_number(step, str(key), value)
            elif value is not None and key != _FOR_THE_POLICY:
                self._enter_parts(step, str(key), value)

    def _enter_parts(self, step: AgentStep, key: str, value: Any) -> None:
        known = self._inner_keys
        for path, part in islice(_parts(key, value), MAX_INNER_KEYS + 1):
            if path not in known and len(known) < MAX_INNER_KEYS:
                known[path] = InnerKey(path)
            if path not in known or part is None:
                step.large_infos |= {path if path in known else key}
            elif not isinstance(part, str):
                self._enter_number(step, known[path], part)
            elif part:
                step.texts.setdefault(path, {})[self._lane] = part[:MAX_TEXT]

    def _enter_number(self, step: AgentStep, key: str, value: Any) -> None:
        if (column := step.infos.get(key)) is None:
            column = step.infos[key] = self._absent.copy()
            if type(value) in _FLAGS:
                step.flags |= {key}
        column[self._lane] = value
        if value != value:  # In the column, NaN means that the env did not give this info.
            step.texts.setdefault(key, {})[self._lane] = "NaN"


@cache
def _filled(lanes: int, value: float) -> Array:
    """Return a column that has one value in all lanes. It is shared, so it cannot be changed."""
    column = np.full(lanes, value)
    column.flags.writeable = False
    return column


def _parts(path: str, value: Any, depth: int = 8) -> Iterable[tuple[str, Any]]:
    """Return each number and text with its path, and None for a list that is too long."""
    if isinstance(value, _LISTS) and depth:
        return _listed(path, value, depth)
    if isinstance(value, (str, *NUMBERS)):
        return [(path, value)]
    if isinstance(value, Enum):
        return [(path, value.name)]
    if isinstance(value, np.ndarray):
        return _parts(path, value.tolist(), depth) if value.size <= MAX_LISTED else [(path, None)]
    if isinstance(value, Mapping) and depth:  # The depth ends a dict that holds itself.
        return (e for key, part in value.items() for e in _parts(f"{path}.{key}", part, depth - 1))
    return ()


def _listed(path: str, values: Sequence[Any], depth: int) -> Iterable[tuple[str, Any]]:
    if 0 < len(values) <= MAX_LISTED and _PLAIN.issuperset(map(type, values)):
        return zip(_numbered(path, len(values)), values, strict=True)
    if all(isinstance(each, str) for each in values):
        return [(path, ", ".join(values))]
    inner = (_parts(f"{path}.{index}", part, depth - 1) for index, part in enumerate(values))
    found = list(islice((each for parts in inner for each in parts), MAX_LISTED + 1))
    return found if len(found) <= MAX_LISTED else [(path, None)]


@lru_cache(1024)
def _numbered(path: str, count: int) -> list[str]:
    return [f"{path}.{index}" for index in range(count)]


class Alike(NamedTuple):
    """Lanes whose steps name the same agents in the same order, and flag the same ones."""

    lanes: list[int]
    steps: list[EnvStep]

    @property
    def agents(self) -> Iterable[AgentId]:
        """The agents that are observed, paid or flagged."""
        first = self.steps[0]
        return {**first.observations, **first.rewards, **first.left}


def group_alike(env_steps: Mapping[int, EnvStep]) -> Iterable[Alike]:
    """Group the steps of some lanes, in the order of each group's first lane."""
    groups: dict[object, Alike] = defaultdict(lambda: Alike([], []))
    for lane, step in env_steps.items():
        lanes, steps = groups[tuple(step.observations), tuple(step.rewards), *step.left.items()]
        lanes.append(lane)
        steps.append(step)
    return groups.values()


def blank_step(lanes: int) -> AgentStep:
    """Return the step of an agent that no lane mentions."""
    # Unpacking the rows of one array would take longer than making each.
    observed, acts, present, left = (np.zeros(lanes, bool) for _ in range(4))
    observation, raw_info = np.empty(lanes, object), np.empty(lanes, object)
    return AgentStep(observation, observed, acts, present, np.zeros(lanes), left, {}, raw_info)


def enter_alike(agents: dict[AgentId, AgentStep], alike: Alike, done: Mask) -> None:
    """Enter the observations, rewards and flags of some lanes. `done` [B] marks ended episodes."""
    if len(alike.lanes) == len(done):
        agents.update(_steps_of(alike, done))
        return
    lanes = np.array(alike.lanes)
    for agent, part in _steps_of(alike, done[lanes]):
        own = agents[agent] = agents.get(agent) or blank_step(len(done))
        own.observation[lanes], own.reward[lanes] = part.observation, part.reward
        own.observed[lanes], own.acts[lanes] = part.observed, part.acts
        own.present[lanes], own.left[lanes] = part.present, part.left


def _steps_of(alike: Alike, over: Mask) -> Iterator[tuple[AgentId, AgentStep]]:
    """Yield each agent's step in the lanes of `alike` alone. The agents share their masks."""
    count, leaving, goes_on = len(over), alike.steps[0].left, ~over
    everywhere, nowhere = _filled(count, True), _filled(count, False)
    observations = _by_agent([step.observations for step in alike.steps])
    rewards = _by_agent([step.rewards for step in alike.steps])
    for agent in alike.agents:
        reward, paid = (
            _paid(agent, rewards[agent]) if agent in rewards else (np.zeros(count), nowhere)
        )
        acts, left = (nowhere, everywhere) if leaving.get(agent) else (goes_on, over)
        if agent in observations:
            seen = _copies(observations[agent]), everywhere, acts, everywhere
        else:
            seen = np.empty(count, object), nowhere, nowhere, paid
        yield agent, AgentStep(*seen, reward, left, {}, np.empty(count, object))


def _paid(agent: AgentId, rewards: Sequence[Any]) -> tuple[Array, Mask]:
    """Return the rewards as numbers, and where they were given."""
    if _PLAIN.issuperset(map(type, rewards)):
        return np.array(rewards, float), _filled(len(rewards), True)
    numbers = [0.0 if each is None else _number(each, agent) for each in rewards]
    return np.array(numbers, float), np.array([each is not None for each in rewards])


def enter_infos(
    agents: Mapping[AgentId, AgentStep],
    env_steps: Mapping[int, EnvStep],
    readers: Sequence[InfoReader],
) -> AgentStep | None:
    """Enter the infos of the agents that each lane mentions, and return those of no agent."""
    common = None
    for lane, (observations, rewards, left, infos, _) in env_steps.items():
        for agent, info in infos.items():
            if not isinstance(info, _DICTS):
                continue
            if agent == "__common__":
                common = common or blank_step(len(readers))
                common.present[lane] = True
                readers[lane].enter(common, {f"{COMMON}.{k}": value for k, value in info.items()})
            elif info and (agent in observations or agent in rewards or agent in left):
                own = agents[agent]
                assert own.raw_info is not None
                own.raw_info[lane] = dict(info)
                readers[lane].enter(own, info)
    return common


def actions_by_lane(actions: Mapping[AgentId, Array]) -> dict[AgentId, list[Any]]:
    """Return each agent's actions as a list of copies, which the env may change."""
    return {
        agent: list(_copies(column) if column.dtype == object else column.copy())
        for agent, column in actions.items()
    }


def _by_agent(dicts: Sequence[Mapping[AgentId, Any]]) -> dict[AgentId, Sequence[Any]]:
    """Return the values of each key in dicts that all have the same keys in the same order."""
    return dict(zip(dicts[0], zip(*[each.values() for each in dicts], strict=True), strict=True))


def _copies(values: Sequence[Any] | Array) -> Array:
    """Return a column of copies, since an env may later change a value that it has returned."""
    return objects(list(map(copied, values)))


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
