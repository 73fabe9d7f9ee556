"""One policy's weights, with a record of which were used."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from visualizer.core import Array, Space
from visualizer.errors import Flag, UserError


class Weights(Mapping[str, Array]):
    """NumPy arrays by name, without the policy's prefix. Ray 0.6 and 0.7 have one array, "flat"."""

    def __init__(
        self,
        arrays: Mapping[str, Array],
        policy: str,
        model_config: Mapping[str, Any],
        observation_space: Space,
        action_space: Space,
    ) -> None:
        self.policy, self.model_config = policy, model_config
        self.observation_space, self.action_space = observation_space, action_space
        self._arrays, self._used = arrays, set[str]()

    def __getitem__(self, name: str) -> Array:
        self._used.add(name)
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def need(self, name: str) -> Array:
        """Return a weight that must be there."""
        if name not in self:
            raise self.unknown(f"lacks the weight {name!r}")
        return self[name]

    def check_all_used(self, not_needed: str) -> None:
        """Refuse weights that were not read, unless their names match `not_needed`."""
        unused = [n for n in self if n not in self._used and not re.search(not_needed, n)]
        if unused:
            raise self.unknown(f"has weights that no default network has: {', '.join(unused[:6])}")

    def unknown(self, fault: str) -> UserError:
        """Return the error for weights that are not those of a default network."""
        return UserError(
            f"Policy {self.policy!r} {fault}. For a custom model, pass {Flag('imports')} with the "
            "module that registers it, or rebuild it with visualizer.register_model (see "
            "docs/models.md)."
        )

    def shape_error(self, name: str, fault: str) -> UserError:
        """Return the error for a layer that does not fit the env's spaces."""
        return UserError(
            f"Policy {self.policy!r} does not fit the env's observation space "
            f"{self.observation_space} and action space {self.action_space}: its layer {name!r} "
            f"{fault}. Check {Flag('env')} and {Flag('env_config')}, and that the params file is "
            "this run's."
        )
