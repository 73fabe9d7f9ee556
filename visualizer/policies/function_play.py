"""Play with a function of the user's, which is called once for each agent and lane."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from operator import add
from typing import Any

import numpy as np

from visualizer.core import (
    AgentDecision,
    AgentId,
    AgentStep,
    Array,
    Decisions,
    EnvSpec,
    Mask,
    Space,
    Step,
)
from visualizer.errors import PolicyError, UserError
from visualizer.portable.calling import CannotCall
from visualizer.portable.randomness import IsolatedRandomState, reseed, restoring_random_state
from visualizer.spaces.batches import blank_column, copied, member_of
from visualizer.spaces.packing import separate_values
from visualizer.system.interrupts import is_from_signal_handler
from visualizer.system.memory import check_memory
from visualizer.system.randomness import ForkedSeed, stable_hash
from visualizer.system.whereabouts import caller_in

# It calls the function, and is given what returns the value of each parameter by its name.
Call = Callable[[Callable[[str], Any]], Any]


class _Player(dict[str, Any]):
    """One agent in one episode, with the values that its function may ask for and may change."""

    step: AgentStep  # the one on which it acts

    def __init__(self, policy: "FunctionPolicy", agent: AgentId, lane: int, seed: int) -> None:
        self._policy, self.agent, self.lane = policy, agent, lane
        self.call = policy.caller(agent, seed, policy.env)
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        """Take other random numbers, also in the objects that the function may have kept."""
        self.seed = seed
        self.random_state = IsolatedRandomState(stable_hash("function", seed, self.agent))
        if rng := self.get("rng"):
            reseed(rng, stable_hash("function rng", seed, self.agent))
        if (space := self.get("action_space")) is not None:
            space.seed(stable_hash("function space", seed, self.agent) % 2**31)

    def in_lane(self, lane: int) -> "_Player":
        """Return a separate player with the same memory and the same random numbers."""
        twin = copy.copy(self)
        lasting = {what: value for what, value in self.items() if what != "observation"}
        twin.call, values = copy.deepcopy((self.call, lasting))
        twin.update(values)
        twin.lane, twin.random_state = lane, self.random_state.copy()
        return twin

    def __missing__(self, what: str) -> Any:
        if what == "info":
            return copied(self.step.info(self.lane))
        if what == "seed":  # A function in the host has its random numbers there.
            return int(self.seed)
        return self.setdefault(what, self._made(what))  # These last for the whole episode.

    def _made(self, what: str) -> Any:
        if what == "agent":
            return self.agent
        if what == "rng":
            return np.random.default_rng(stable_hash("function rng", self.seed, self.agent))
        if what == "action_space":
            # Each player has its own copy, so that sample() follows the episode's seed.
            space = copy.deepcopy(self._policy.env.agent_spec(self.agent).action_space)
            if space is not None:
                space.seed(stable_hash("function space", self.seed, self.agent) % 2**31)
            return space
        if (env := self._policy.env.copy_in(self.lane)) is None:
            raise CannotCall(
                f"{self._policy.label} asks for `env`, but this episode has no env object of its "
                "own: the built-in games play all episodes as one set of arrays, an actor sees "
                "only observations, and with python= only a function that is named as "
                "FILE.py:NAME runs beside the env. Drop that parameter."
            )
        return env


class _Actions:
    """What is known of an agent's actions, once it has to act."""

    def __init__(self, space: Space | None, lanes: int) -> None:
        self.space, self.as_member = space, member_of(space)
        self.blank = blank_column(space, lanes)


@dataclass
class _Agent:
    """One agent in all lanes."""

    rewards: list[float]  # by lane, since the last action
    players: dict[int, _Player] = field(default_factory=dict)  # by lane
    actions: _Actions | None = None


@dataclass
class _State:
    seeds: Sequence[int]
    names: Array  # [B] the function's label
    agents: dict[AgentId, _Agent] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.in_episode = [caller_in(seed) for seed in self.seeds]


@dataclass(frozen=True)
class FunctionPolicy:
    """Calls the user's function once for each agent and lane that it plays.

    Attributes:
        label: What tables and messages call the function.
        caller: Takes an agent and a seed, and returns what calls the function in that episode.
    """

    label: str
    caller: Callable[[AgentId, int, EnvSpec], Call]
    env: EnvSpec

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return the state of new episodes. Each player is made when its agent first acts."""
        return _State(seeds, np.full(len(seeds), self.label, object))

    def branch(
        self, state: _State, lanes: int, agents: Collection[AgentId] | None
    ) -> _State | None:
        """Return a separate state with so many copies of the only lane of `state`, or None."""
        branch = replace(
            state, seeds=[*state.seeds] * lanes, names=state.names.repeat(lanes), agents={}
        )
        for agent, kept in state.agents.items():
            own = kept.players.values() if agents is None or agent in agents else ()
            try:
                players = {lane: each.in_lane(lane) for each in own for lane in range(lanes)}
            except TypeError:  # The user's object holds something that cannot be copied.
                return None
            branch.agents[agent] = _Agent(kept.rewards * lanes, players)
        return branch

    @restoring_random_state
    def act(self, step: Step, state: _State) -> Decisions:
        """Ask the function for the action of each agent that it plays in `step`."""
        decisions = {}
        for agent, agent_step in step.agents.items():
            if (kept := state.agents.get(agent)) is None:
                kept = state.agents[agent] = _Agent([0.0] * len(state.seeds))
            rewards = kept.rewards = list(map(add, kept.rewards, agent_step.reward.tolist()))
            if not (lanes := agent_step.is_ours.nonzero()[0].tolist()):
                continue
            if kept.actions is None:
                kept.actions = _Actions(self.env.agent_spec(agent).action_space, len(rewards))
            chosen = kept.actions.blank.copy()
            seen = separate_values(agent_step.observation, lanes)
            for lane, observation in zip(lanes, seen, strict=True):
                if (player := kept.players.get(lane)) is None:
                    player = kept.players[lane] = _Player(self, agent, lane, state.seeds[lane])
                player.step, player["observation"] = agent_step, observation
                player["reward"], rewards[lane] = rewards[lane], 0.0
                chosen[lane] = self._action(player, kept.actions, step.time, state)
            decisions[agent] = AgentDecision(chosen, state.names)
        return decisions

    def _action(self, player: _Player, actions: _Actions, time: int, state: _State) -> Any:
        seed, in_episode = state.seeds[player.lane], state.in_episode[player.lane]
        if type(seed) is ForkedSeed and time > seed.step and player.seed == seed:
            player.reseed(seed.later)
        check_memory()
        try:
            action = player.random_state.call_in_turn(in_episode, player.call, player.__getitem__)
        except (Exception, SystemExit) as error:
            if isinstance(error, CannotCall) or is_from_signal_handler(error):
                raise
            raise PolicyError(seed, time, policy=self.label, agent=player.agent) from error
        try:
            return actions.as_member(action)
        except ValueError:
            raise UserError(
                f"{self.label} returned {action!r:.200} for agent {player.agent!r} with seed "
                f"{seed}, at step {time}. That is not in the agent's action space, "
                f"{actions.space}. Return a value of that space's shape, within its bounds."
            ) from None
