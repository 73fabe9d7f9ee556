"""The few types that everything shares.

B episodes run in lockstep, each in its own lane. Every per-agent value is an array over the
lanes, and masks say where it counts.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Protocol, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

AgentId: TypeAlias = Hashable
Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Space: TypeAlias = gymnasium.Space[Any]

SINGLE_AGENT = "agent-0"


class UserError(Exception):
    """Input that the user can fix. The message gives the value, the place and the fix."""


def listed(names: Sequence[object], most: int = 30) -> str:
    return ", ".join(map(str, names[:most])) + (", ..." if len(names) > most else "")


def check_at_least(option: str, value: int | None, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and value >= least):
        raise UserError(f"{option} is {value!r}. Give a whole number of at least {least}.")


def check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UserError(f"{option} is {value!r}. Choose from: {', '.join(choices)}.")


class EnvError(Exception):
    """The user's env raised the exception that this one is chained to."""

    def __init__(self, seed: int, step: int | None, episode: int | None = None) -> None:
        super().__init__(seed, step, episode)
        self.seed, self.step, self.episode = seed, step, episode

    def __str__(self) -> str:
        episode = "" if self.episode is None else f"episode {self.episode}, "
        when = "reset" if self.step is None else f"step {self.step}"
        return f"The env raised the exception above in {episode}seed {self.seed}, {when}."


@dataclass(slots=True)
class AgentStep:
    """What the env tells one agent. Arrays of Python values have the dtype `object`."""

    observation: Array  # [B, ...] valid where observed
    observed: Mask  # [B]
    acts: Mask  # [B] observed, and not for the last time
    present: Mask  # [B] observed or paid
    reward: Array  # [B] 0 where not paid
    left: Mask  # [B] done for the rest of the episode
    infos: dict[str, Array] = field(default_factory=dict)  # numeric: [B], NaN where absent
    raw_info: Array | None = None  # [B] as the env gave it
    replaced: Mask | None = None  # [B] where a stand-in acts, so inference may be skipped

    def info(self, lane: int) -> dict[str, Any]:
        if self.raw_info is not None:
            return dict(self.raw_info[lane] or {})
        return {key: values[lane].item() for key, values in self.infos.items()}


@dataclass(slots=True)
class Step:
    """The lanes after a reset or an env step."""

    time: int  # env steps taken so far
    agents: dict[AgentId, AgentStep]  # those with news in some lane
    done: Mask  # [B]


@dataclass(slots=True)
class Decision:
    """What one agent does, valid in the lanes where it acts."""

    action: Array  # [B, ...] as handed to the env
    policy: Array  # [B] the name of what chose it
    probabilities: Array | None = None  # [B, actions] NaN where not given
    value: Array | None = None  # [B] NaN where not given


Decisions: TypeAlias = dict[AgentId, Decision]


@dataclass(slots=True)
class Transition:
    """One step of play, as sinks see it."""

    before: Step
    decisions: Decisions
    after: Step
    frame: Callable[[int], Array | None]  # a lane's picture, until the next transition

    @property
    def is_reset(self) -> bool:
        return self.after.time == 0


@dataclass(frozen=True)
class AgentTraits:
    """What an env declares about an agent. None is "not declared"."""

    observation_space: Space | None = None
    action_space: Space | None = None
    idle_action: Any = None
    harmless_actions: Sequence[int] | None = None
    action_names: Sequence[str] | None = None
    color: Sequence[int] | None = None


class BatchEnv(Protocol):
    """Episodes in lockstep. A finished lane is masked, never restarted."""

    @property
    def agents(self) -> Sequence[AgentId]:
        """Those declared or seen so far. Others may appear."""

    def traits(self, agent: AgentId) -> AgentTraits: ...

    def reset(self, seeds: Sequence[int]) -> Step: ...

    def step(self, actions: Mapping[AgentId, Array]) -> Step: ...

    def frame(self, lane: int) -> Array | None:
        """[H, W, 3] uint8 RGB, or None if the env has no picture."""

    def close(self) -> None: ...


class Policy(Protocol):
    """The whole team. All that changes during an episode lives in the memory."""

    def start(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        """A fresh memory. Decisions get probabilities and values in the lanes to `explain`."""

    def act(self, step: Step, memory: Any) -> Decisions: ...
