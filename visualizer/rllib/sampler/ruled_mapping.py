"""The policy mapping that RLlib's own sampler is given."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...errors import Flag, UserError
from ...policies.globs import first_match


class RuledMapping:
    """The run's policy mapping, with the rules of --policy-map in front of it.

    Attributes:
        function: The run's own mapping function.
        rules: The policy for each glob.
        chosen: The policy of each agent that RLlib has asked about.
    """

    def __init__(self, function: Any, rules: "Mapping[str, str]") -> None:
        self.function, self.rules = function, rules
        self.chosen: dict[Any, str] = {}

    def __call__(self, agent_id: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the policy of an agent."""
        ruled = first_match(agent_id, self.rules.items())
        if not (ruled or self.function):
            raise UserError(
                f"The run stores no policy mapping. Pass {Flag('policy_map', {'GLOB': 'POLICY'})}."
            )
        policy = ruled or self.function(agent_id, *args, **kwargs)
        self.chosen[agent_id] = str(policy)
        return policy

    def __deepcopy__(self, _: Any) -> "RuledMapping":
        return self

    def outside_episodes(self, agent: Any) -> str:
        """Return the policy of an agent, or "unknown" if that depends on the episode."""
        for arguments in ((), (None,), (None, None)):
            with suppress(Exception):
                return str(self(agent, *arguments))
        return "unknown"
