"""The order of the action dict that RLlib hands to an env. Some envs move agents in that order."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from numbers import Integral
from typing import Self

from visualizer.adapters.vector_env import AgentOrder
from visualizer.core import AgentId, Groups
from visualizer.errors import UserError
from visualizer.policies.mapping import PolicyMapping
from visualizer.rllib.policy_set import PolicySet


@dataclass(frozen=True)
class ActionOrder:
    """Lists the agents policy by policy, as RLlib does.

    The order follows the run's own mapping, so it stays the same when a stand-in or another run
    takes an agent's seat.
    """

    mapping: PolicyMapping
    is_new_stack: bool
    groups: Groups

    @classmethod
    def of(cls, policies: PolicySet, groups: Groups) -> Self:
        """Return the order for a run's policies. `groups` is empty unless members are shown."""
        return cls(policies.mapping, policies.checkpoint.is_new_stack, groups)

    def __call__(self, seed: int) -> AgentOrder:
        """Return the function that orders the acting agents in the episode with this seed."""
        episode = cache(partial(self.mapping.episode_in_play, seed))  # The policy begins it later.
        group_of = {member: group for group, members in self.groups.items() for member in members}

        @lru_cache(maxsize=64)
        def order(agents: tuple[AgentId, ...]) -> Sequence[AgentId]:
            units = list(dict.fromkeys(group_of.get(agent, agent) for agent in agents))
            policies: dict[AgentId, str] = {}
            with suppress(UserError):  # Other runs may play agents that this one cannot map.
                policies = {unit: episode().policy_of(unit, units) for unit in units}
            ordered = by_policy(units, policies, is_new_stack=self.is_new_stack)
            members = (member for unit in ordered for member in self.groups.get(unit, [unit]))
            acting = set(agents)
            return [member for member in members if member in acting]

        return order


def by_policy(
    agents: Sequence[AgentId], policies: dict[AgentId, str], *, is_new_stack: bool
) -> list[AgentId]:
    """Return `agents`, which are in the env's order, with those of each policy together.

    The current API stack takes the agents from a set. For numbers that gives a fixed order. For
    text it gives another order in every process, of which the env's own order is one.
    """
    if is_new_stack and all(isinstance(agent, Integral) for agent in agents):
        agents = list(set(agents))
    teams: dict[str | None, list[AgentId]] = {}
    for agent in agents:
        teams.setdefault(policies.get(agent), []).append(agent)
    return [agent for team in teams.values() for agent in team]
