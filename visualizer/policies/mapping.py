"""Which policy plays which agent."""

import copy
import dis
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from visualizer.core import AgentId
from visualizer.errors import Flag, UserError, listed
from visualizer.policies.episode_view import EpisodeView
from visualizer.portable.globs import first_match
from visualizer.portable.patching import replaced
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.system.randomness import stable_hash

# A mapping function is tried on this many episodes, to learn which agents a policy can get.
_SAMPLED_EPISODES = 16
_PLAIN_BUILTINS = {"abs", "hash", "int", "isinstance", "len", "max", "min", "ord", "str"}

_in_play: "WeakValueDictionary[tuple[str, int], EpisodeMapping]" = WeakValueDictionary()


@dataclass(frozen=True)
class PolicyMapping:
    """Maps each agent to a policy of one checkpoint.

    The user's rules come first, and then the run's own function. Without either, an agent is mapped
    only if there is a single policy, or if every agent has a policy with its own id.
    """

    policies: Sequence[str]
    rules: Mapping[str, str] = field(default_factory=dict)
    function: Callable[..., Any] | None = None
    why_no_function: str = "The run does not store its mapping function"
    missing: Sequence[str] = ()  # policies that the run had, and the checkpoint lacks
    first_agents: Sequence[AgentId] = ()  # These are mapped in this order when an episode starts.
    # the mapping of training, if the rules have moved a policy to other agents
    as_trained: "PolicyMapping | None" = None
    # by how many steps the episode's length lags behind when the function is called
    length_lag: int = 0
    # whether an agent that is paid before its first turn is mapped then, and not on that turn
    maps_when_paid: bool = False
    # policies that are settled beforehand for some agents, by the episode's seed
    by_seed: Mapping[int, Mapping[AgentId, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for pattern, policy in self.rules.items():
            if policy not in self.policies:
                raise UserError(
                    f"{Flag('policy_map', {pattern: policy})} names no policy of this checkpoint. "
                    f"Policies: {listed(self.policies)}."
                )

    def new_episode(self, seed: int) -> "EpisodeMapping":
        """Start the mapping of the episode with this seed."""
        episode = _in_play[self._key, seed] = EpisodeMapping(self, seed)
        return episode

    def episode_in_play(self, seed: int) -> "EpisodeMapping":
        """Return the episode that a policy has begun with this mapping, or else a new one.

        The function may have a memory, so it must not be asked twice about an agent.
        """
        return _in_play.get((self._key, seed)) or EpisodeMapping(self, seed)

    @cached_property
    def _key(self) -> str:
        """What a worker's copies of one mapping have in common."""
        function = getattr(self.function, "__code__", None)
        return repr((self.policies, self.rules, function and (function.co_code, function.co_names)))

    def choose(self, agent: AgentId, seed: int, agents: Sequence[AgentId]) -> str:
        """Return the policy of `agent`, one of `agents`, if it acts first in an episode."""
        return self.new_episode(seed).policy_of(agent, agents)

    def resolve(
        self, agent: AgentId, agents: Sequence[AgentId], episode: EpisodeView, seed: int
    ) -> str:
        """Work out the policy of `agent`. The function may read and write `episode`."""
        if policy := self._by_rule(agent) or self.by_seed.get(seed, {}).get(agent):
            return policy
        if len(self.policies) == 1 and not self.missing:
            return self.policies[0]
        if self.function:
            return self._by_function(agent, episode, seed, agents)
        if all(str(other) in self.policies or self._by_rule(other) for other in [agent, *agents]):
            return str(agent)
        raise self._ask(self.why_no_function, agents)

    def trained_like(self, agent: AgentId, trained: Collection[AgentId]) -> list[AgentId]:
        """Return the trained agents whose statistics should serve for `agent`.

        That is the agent itself if it was trained, and otherwise the trained agents that share its
        policy. If a policy was moved to this agent, it is the agents that the policy played in
        training.
        """
        if self.as_trained and (moved := self._by_rule(agent)):
            played = self.as_trained.agents_of(moved, list(trained))
            if played and agent not in played:
                return played
        if agent in trained:
            return [agent]
        everyone = [*trained, agent]
        policy = self.choose(agent, 0, everyone)
        return [other for other in trained if self.choose(other, 0, everyone) == policy]

    def agents_of(self, policy: str, agents: Sequence[AgentId]) -> list[AgentId]:
        """Return those of `agents` that `policy` plays in some episode, as far as can be told."""
        found = set()
        with suppress(UserError):
            for episode in map(self.new_episode, range(_SAMPLED_EPISODES)):
                found |= {agent for agent in agents if episode.policy_of(agent, agents) == policy}
        return [agent for agent in agents if agent in found]

    def _by_rule(self, agent: AgentId) -> str | None:
        return first_match(agent, self.rules.items())

    @cached_property
    def _call_function(self) -> Callable[[AgentId, EpisodeView], Any]:
        assert self.function
        return _as_rllib_calls_it(self.function)

    @cached_property
    def _may_draw(self) -> bool:
        return not _uses_only_its_arguments(self.function)

    def _by_function(
        self, agent: AgentId, episode: EpisodeView, seed: int, agents: Sequence[AgentId]
    ) -> str:
        # Seeding the generators takes as long as a step of a small env.
        own_seed = stable_hash("mapping", seed, agent) if self._may_draw else None
        try:
            with (
                nullcontext() if own_seed is None else IsolatedRandomState(own_seed),
                replaced(episode, length=episode.length - self.length_lag),
            ):
                policy = str(self._call_function(agent, episode))
        except Exception as error:
            reason = f"The run's mapping function raised {error!r} for agent {agent!r}"
            raise self._ask(reason, agents) from error
        if policy not in self.policies:
            reason = f"The run maps agent {agent!r} to {policy!r}, which is not in the checkpoint"
            raise self._ask(reason, agents)
        return policy

    def _ask(self, reason: str, agents: Sequence[AgentId]) -> UserError:
        if self.missing:
            reason += (
                f". The run also had {listed(list(map(repr, self.missing)))}, which the "
                "checkpoint lacks. The checkpoint is only partly copied, or was saved with "
                "checkpoint_trainable_policies_only"
            )
        return UserError(
            f"{reason}. Say which policy plays whom with "
            f"{Flag('policy_map', {'GLOB': 'POLICY'})}. Agents: {listed(agents)}. Policies: "
            f"{listed(self.policies)}."
        )


class EpisodeMapping:
    """The policies of one episode's agents. Each agent is mapped once, as in RLlib.

    Attributes:
        episode: What the mapping function is given, for every agent of the episode.
    """

    def __init__(self, mapping: PolicyMapping, seed: int) -> None:
        self._mapping, self._seed, self.episode = mapping, seed, EpisodeView(seed)
        for agent in mapping.first_agents:
            self.note_absent(agent, mapping.first_agents)

    def policy_of(self, agent: AgentId, agents: Sequence[AgentId]) -> str:
        """Return the policy of `agent`, one of `agents`."""
        known = self.episode.policies
        if agent not in known:
            known[agent] = self._mapping.resolve(agent, agents, self.episode, self._seed)
        return known[agent]

    def copy(self) -> "EpisodeMapping":
        """Return a separate episode that has come as far as this one."""
        twin = copy.copy(self)
        twin.episode = copy.deepcopy(self.episode)
        return twin

    def note_absent(self, agent: AgentId, agents: Sequence[AgentId]) -> None:
        """Map an agent that another source plays, since that may affect how others are mapped."""
        with suppress(UserError):
            self.policy_of(agent, agents)


def _uses_only_its_arguments(function: Any) -> bool:
    """Tell whether a function has no way to reach a random generator, or anything else outside."""
    if not inspect.isfunction(function) or function.__closure__:
        return False
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    harmless = _PLAIN_BUILTINS - function.__globals__.keys()
    reaches_out = any(
        each.opname in ("IMPORT_NAME", "MAKE_FUNCTION")
        or (each.opname == "LOAD_GLOBAL" and each.argval not in harmless)
        for each in dis.get_instructions(function)
    )
    return not reaches_out and all(each is None for each in defaults)


def _as_rllib_calls_it(function: Callable[..., Any]) -> Callable[[AgentId, EpisodeView], Any]:
    signature = inspect.signature(function)

    def takes(*args: Any, **kwargs: Any) -> bool:
        with suppress(TypeError):
            return bool(signature.bind(None, None, *args, **kwargs))
        return False

    if takes():
        return function
    if takes(worker=None):
        return lambda agent, episode: function(agent, episode, worker=None)
    if takes(None):
        return lambda agent, episode: function(agent, episode, None)
    return lambda agent, _: function(agent)
