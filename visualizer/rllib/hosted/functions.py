"""A user's function that runs in the host, beside the env and with the run's own packages."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from typing_extensions import override

from visualizer.core import AgentId, EnvSpec
from visualizer.errors import UserError
from visualizer.policies.user_function import UserFunction, label_of_text
from visualizer.rllib.hosted.connection import Connection, Served, pickled
from visualizer.system.randomness import stable_hash
from visualizer.user_code.imports import locate

_EACH_STEP = ("agent", "observation", "reward", "info")
_STREAMS = ("function", "function rng", "function space")


@dataclass(frozen=True, eq=False)
class HostedFunction(UserFunction):
    """A `UserFunction` whose `function` sends a request to the host."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def in_host(cls, host: Connection, text: str) -> Self | None:
        """Have the host import MODULE:NAME or FILE.py:NAME. Return None if it cannot."""
        home, _, name = text.rpartition(":")
        try:
            folder, module = locate(home)
            what = {"folder": str(folder), "module": module, "name": name}
            served = Served(host, "function", what | {"label": label_of_text(text)})
            found = served.description
        except UserError:  # It may need this Python, and if it is at fault, we say so better.
            return None
        if home.endswith(".py") and not Path(found["file"]).samefile(Path(home).expanduser()):
            return None
        return cls(label_of_text(text), served.ask, text, found["sha256"])

    @classmethod
    def sent_to(cls, host: Connection, source: UserFunction) -> Self:
        """Send a function to a host that has our interpreter."""
        what = {"function": pickled(source.function), "label": source.label}
        return cls(source.label, Served(host, "callable", what).ask)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.label, self.function, self.reference, self.file_hash)

    @override
    def caller(
        self, agent: AgentId, seed: int, env: EnvSpec
    ) -> Callable[[Callable[[str], Any]], Any]:
        sent: list[int] = []  # the seeds that the host has been given

        def call(value_of: Callable[[str], Any]) -> Any:
            values, own = {name: value_of(name) for name in _EACH_STEP}, value_of("seed")
            seeds = None if own in sent else [stable_hash(kind, own, agent) for kind in _STREAMS]
            is_new, sent[:] = not sent, [own]
            return self.function("call", values=values, seeds=seeds, is_new=is_new)["action"]

        return call
