"""An env from RLlib's `with_agent_groups`, with the groups' members as its agents."""

from typing import Any

from gymnasium.spaces import Tuple
from typing_extensions import override

from visualizer.adapters.env_apis import ByAgent, EnvStep, MultiAgentAdapter
from visualizer.core import AgentId, Groups, Space


def groups_of(env: Any) -> Groups:
    """Return the groups if `env` is RLlib's grouping wrapper.

    A further wrapper around that one could change anything, so such an env has no groups here.
    """
    return dict(env.groups) if "GroupAgentsWrapper" in type(env).__name__ else {}


class MembersAdapter(MultiAgentAdapter):
    """Steps the env inside the wrapper.

    Attributes:
        groups: The wrapper's groups.
    """

    def __init__(self, wrapper: Any, inner: Any, groups: Groups) -> None:
        super().__init__(inner)
        self._grouped, self.groups = MultiAgentAdapter(wrapper), groups

    @override
    def step(self, actions: ByAgent) -> EnvStep:
        """Step the inner env. As under the wrapper, a member acts until its whole group is done."""
        step = super().step(actions)
        playing = (each for each in self.groups.values() if not all(map(step.left.get, each)))
        staying = {member for members in playing for member in members}
        return step._replace(left={a: left for a, left in step.left.items() if a not in staying})

    @override
    def agents(self) -> list[AgentId]:
        members = (member for members in self.groups.values() for member in members)
        return list(dict.fromkeys([*members, *super().agents()]))

    @override
    def _space(self, what: str, agent: AgentId) -> Space | None:
        for group, members in self.groups.items():
            joint = getattr(self._grouped.agent_spec(group), f"{what}_space")
            if agent in members and isinstance(joint, Tuple) and len(joint) == len(members):
                return joint[members.index(agent)]
        return super()._space(what, agent)
