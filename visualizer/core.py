"""The few types that everything shares.

B episodes run in lockstep, each in its own lane. Every per-agent value is an array over the
lanes, and masks say where it counts.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

AgentId: TypeAlias = Hashable
Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Space: TypeAlias = gymnasium.Space[Any]
Groups: TypeAlias = Mapping[AgentId, Sequence[AgentId]]  # the members of each, in order

Info: TypeAlias = Mapping[Any, Any]
Extent: TypeAlias = tuple[float, float, float, float]  # left, right, bottom, top

SINGLE_AGENT = "agent-0"
MASK_KEY = "action_mask"  # An observation or an info has the legal actions under this key.
COMMON = "common"  # The keys of the infos that belong to no agent start with this.


class InnerKey(str):
    """The dotted key of a number inside a nested info. Tables list these after the plain keys."""

    __slots__ = ()


@dataclass(slots=True)
class Infos:
    """The infos of one agent in all lanes, as numbers and texts."""

    keys: tuple[str, ...]  # of the numbers
    table: Array  # [keys, B] with NaN where a number is absent
    texts: dict[str, dict[int, str]] = field(default_factory=dict)  # by key and then by lane
    flags: frozenset[str] = frozenset()  # the keys of the numbers that are true or false
    large: frozenset[str] = frozenset()  # the keys of the infos that are too large to keep

    def numbers(self) -> Iterator[tuple[str, Array]]:
        """Yield the key of each number, with its values in the lanes."""
        return zip(self.keys, self.table, strict=True)


def value_in(column: Array, row: int) -> Any:
    """Return one value of a column as an env would give it. A NumPy record stands for a dict."""
    if keys := column.dtype.names:
        return dict(zip(keys, map(np.ndarray.copy, column.item(row)), strict=False))
    return column[row]


@dataclass(slots=True)
class AgentStep:
    """What the env tells one agent. Arrays of Python values have the dtype `object`."""

    observation: Array  # [B, ...] valid where observed. See `value_in`.
    observed: Mask  # [B]
    acts: Mask  # [B] observed, and not for the last time
    present: Mask  # [B] observed or paid
    reward: Array  # [B] 0 where not paid
    left: Mask  # [B] done for the rest of the episode
    raw_info: Sequence[Info] | None = None  # by lane, as the user's env gave it
    infos: Infos | Sequence[Info] = ()  # read already, or by lane as kept for `infos_of`
    # [B] where another source plays the agent, so that this source need not decide
    replaced: Mask | None = None
    facing: Array | None = None  # [B] in quarter turns from the top of the picture, if known

    @property
    def is_ours(self) -> Mask:
        """The lanes in which the agent acts, and the source that sees this step plays it."""
        return self.acts if self.replaced is None else self.acts & ~self.replaced

    def observation_in(self, lane: int) -> Any:
        """Return the agent's observation in one lane, as an env would give it."""
        return value_in(self.observation, lane)

    def info(self, lane: int) -> dict[str, Any]:
        """Return the agent's info dict in one lane."""
        if self.raw_info is not None:
            return dict(self.raw_info[lane])
        numbers = self.infos.numbers() if isinstance(self.infos, Infos) else ()
        return {key: values.item(lane) for key, values in numbers}

    def in_lanes(self, lanes: Array) -> "AgentStep":
        """Return what a policy reads of some lanes. A lane may be taken several times."""
        columns = self.observation, self.observed, self.acts, self.present, self.reward, self.left
        observation, observed, acts, present, reward, left = (each[lanes] for each in columns)
        step = AgentStep(observation, observed, acts, present, reward, left)
        step.replaced = None if self.replaced is None else self.replaced[lanes]
        if self.raw_info is not None:
            step.raw_info = [self.raw_info[lane] for lane in lanes.tolist()]
        if isinstance(self.infos, Infos):
            step.infos = Infos(self.infos.keys, self.infos.table[:, lanes])
        return step


@dataclass(slots=True)
class Step:
    """The state of all lanes after a reset or an env step."""

    time: int  # env steps taken so far
    agents: dict[AgentId, AgentStep]  # the agents that the env mentions in any lane
    done: Mask  # [B]
    # For each agent, the lanes in which another source chose its last action, and those actions.
    overridden: Mapping[AgentId, tuple[Mask, Array]] = field(default_factory=dict)
    # The same for the current step. Only a source that copies others is shown these.
    chosen: Mapping[AgentId, tuple[Mask, Array]] = field(default_factory=dict)
    common: AgentStep | None = None  # holds the infos that belong to no agent, and nothing else
    at_horizon: Mask | None = None  # [B] done only because the horizon was reached

    @property
    def is_over(self) -> bool:
        """Whether the episodes of all lanes have ended."""
        return all(self.done.tobytes())  # This is far quicker than NumPy's `all`.

    def in_lanes(self, lanes: Array) -> "Step":
        """Return what a policy reads of some lanes. A lane may be taken several times."""
        agents = {agent: each.in_lanes(lanes) for agent, each in self.agents.items()}
        overridden = {
            a: (mask[lanes], taken[lanes]) for a, (mask, taken) in self.overridden.items()
        }
        return Step(self.time, agents, self.done[lanes], overridden)


@dataclass(slots=True)
class AgentDecision:
    """What one agent does, valid in the lanes where it acts."""

    action: Array  # [B, ...] as handed to the env
    policy: Array  # [B] the name of what chose it
    probabilities: Array | None = None  # [B, actions] NaN where not given
    value: Array | None = None  # [B] NaN where not given
    q_values: Array | None = None  # [B, actions] NaN where not given, or not allowed
    logits: Array | None = None  # [B, width] the inputs of the action distribution


Decisions: TypeAlias = dict[AgentId, AgentDecision]
EXPLANATIONS = (
    "probabilities",
    "value",
    "q_values",
)  # the fields of an `AgentDecision` that say why it was made


@dataclass(slots=True)
class Transition:
    """One step of play, as observers see it."""

    before: Step
    decisions: Decisions
    after: Step
    # It gives a lane's picture, and is valid only until the next transition. So are the others.
    frame: Callable[[int], Array | None]
    # for the given lanes
    positions: Callable[[Sequence[int]], Mapping[AgentId, Array]] = lambda _: {}
    extent: Callable[[int], Extent | None] = lambda _: None
    roster: Callable[[int], Iterable[AgentId]] = lambda _: ()

    @property
    def is_reset(self) -> bool:
        """Whether this is the first transition, in which nobody has acted."""
        return self.after.time == 0


@dataclass(frozen=True)
class AgentSpec:
    """What an env declares about an agent. A field is None if the env does not declare it."""

    observation_space: Space | None = None
    action_space: Space | None = None
    idle_action: Any = None
    harmless_actions: Sequence[int] | None = None
    action_names: Sequence[str] | None = None
    color: Sequence[int] | None = None
    observation_names: Sequence[str] | None = None


class EnvSpec(Protocol):
    """What a policy may know of the env that it plays."""

    @property
    def agents(self) -> Sequence[AgentId]:
        """The agents that are declared or have been seen so far. More may appear later."""

    @property
    def is_single_agent(self) -> bool:
        """Whether the env has gymnasium's API, with no agent ids."""

    @property
    def example(self) -> Any:
        """One copy of the user's own env, for code that inspects it, or None if there is none."""

    def agent_spec(self, agent: AgentId) -> AgentSpec:
        """Return what the env declares about `agent`."""

    def copy_in(self, lane: int) -> Any:
        """Return the user's env object that a lane is playing in, or None if there is none."""


@dataclass(frozen=True)
class DeclaredEnv:
    """An `EnvSpec` that is plain data."""

    specs: Mapping[AgentId, AgentSpec] = field(default_factory=dict)
    is_single_agent: bool = False
    example: Any = None

    @property
    def agents(self) -> Sequence[AgentId]:
        """The agents that have a spec."""
        return list(self.specs)

    def agent_spec(self, agent: AgentId) -> AgentSpec:
        """Return the spec of `agent`, or an empty one."""
        return self.specs.get(agent, AgentSpec())

    def copy_in(self, lane: int) -> None:
        """Return None, since nothing is being played."""


class BatchEnv(EnvSpec, Protocol):
    """Episodes in lockstep. A finished lane is masked, never restarted."""

    def reset(self, seeds: Sequence[int]) -> Step:
        """Start one episode for each seed."""

    def step(self, actions: Mapping[AgentId, Array]) -> Step:
        """Advance every live lane. An agent's actions count in the lanes where it acts."""

    def redraw(self, seeds: Sequence[int]) -> None:
        """Let these seeds decide all that each lane draws from now on."""

    def frame(self, lane: int) -> Array | None:
        """Return a lane's picture as [H, W, 3] uint8 RGB, or None if the env has none."""

    def positions(self, lanes: Sequence[int]) -> Mapping[AgentId, Array]:
        """Return each agent's x and y as [lanes, 2], with NaN where they are unknown."""

    def extent(self, lane: int) -> Extent | None:
        """Return the positions at the edges of a lane's latest picture, if those are known."""

    def roster(self, lane: int) -> Iterable[AgentId]:
        """Return the agents that are in a lane's env now, or nothing if the env does not say."""

    def color(self, agent: AgentId, lane: int) -> Any:
        """Return the colour in which a lane's picture shows `agent`, or None."""

    def close(self) -> None:
        """Release what the lanes hold."""


class Policy(Protocol):
    """Chooses the actions of all agents. All that changes during an episode is in its state."""

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        """Return the state of new episodes.

        The lanes in `explain` also get action probabilities and values.
        """

    def act(self, step: Step, state: Any) -> Decisions:
        """Decide for every agent that acts in `step`, and update `state` in place."""


def branch_of(policy: Policy, state: Any, lanes: int, agents: Collection[AgentId] | None) -> Any:
    """Return a separate state with so many copies of the only lane of `state`.

    It need only serve `agents`, unless that is None. A policy that can do this has a method
    `branch`. For any other the result is None.
    """
    branch = getattr(policy, "branch", None)
    return branch(state, lanes, agents) if branch else None


class PlayAgain(Exception):
    """A policy or an observer raises this to have the episode begin again from its reset."""


class EndEpisode(Exception):
    """A policy raises this to end the episode as it stands. What was played is kept."""
