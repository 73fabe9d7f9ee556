"""The options that say which policies and which env to load."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from visualizer.errors import Flag, UserError, listed
from visualizer.options.declaration import (
    ARGUMENTS,
    JSON_OBJECT,
    POLICY_RULES,
    as_text,
    option,
)
from visualizer.options.metric import MetricOptions


def can_rank_checkpoints(metric: Any) -> bool:
    """Tell whether training logs this metric, so that `best` can go by it."""
    return (
        metric in (None, "collective_return") or re.fullmatch("policy:.+", str(metric)) is not None
    )


@dataclass(frozen=True, kw_only=True)
class LoadOptions(MetricOptions, group="Loading"):
    """Which policies and env to load. What these resolve to is compared on resuming."""

    checkpoint: int | str = option(
        "last",
        "The number in the folder's name, `last` or `best`.",
        text=as_text(str),
        setting=None,
    )
    trial: str | None = option(
        None, "Which of an experiment's trials: part of its name, a glob, or `best`.", setting=None
    )
    imports: Sequence[str] = option(
        (),
        "Your training script or module, by name or .py file, that registers the env or model.",
        accepts=Path | Sequence[str | Path],
        setting=None,
    )
    import_args: str | None = option(
        None,
        "The arguments that the last imported script was run with, as one string.",
        text=ARGUMENTS,
    )
    python: str | None = option(
        None,
        "Play with this interpreter's Ray and packages: the one that trained the run.",
        accepts=str | Path | None,
    )
    env: str | Callable[..., Any] | Literal[False] | None = option(
        None,
        "A registered name, a gymnasium id, module:factory, harvest or cleanup.",
        text=as_text(str),
        setting=None,
    )
    env_config: Mapping[str, Any] | None = option(
        None, "Keys to merge over the run's env config.", text=JSON_OBJECT, setting=None
    )
    config: Mapping[str, Any] | None = option(
        None, "Keys to merge over the run's config.", text=JSON_OBJECT
    )
    policy_map: Mapping[str, Any] | None = option(
        None,
        "What plays the agents that match a glob: a policy of this checkpoint, "
        "RESULT[@CHECKPOINT][::POLICY] of any run, a function of yours as MODULE:NAME or "
        "FILE.py:NAME, `random` or `idle`.",
        text=POLICY_RULES,
    )
    run: str | None = option(None, "The algorithm, where the files do not say.", setting=None)
    allow_unknown_settings: bool = option(
        False, "Play although the run uses RLlib settings that this release does not know."
    )
    members: bool = option(
        False, "Show the members of the env's agent groups as agents, as is usual for QMIX."
    )
    agents_fov: Sequence[int] = option(
        (),
        "How many cells each agent sees around it, in the built-in games.",
        setting=None,
        accepts=int | Sequence[int],
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not can_rank_checkpoints(self.metric):
            raise UserError(
                f"{Flag('metric', self.metric)} is nothing that training logged. `best` goes by "
                "collective_return or by policy:NAME."
            )
        if self.python is not None:
            object.__setattr__(self, "python", str(self.python))  # from a Path
            if self.env is False or self.agents_fov or self.members:
                raise UserError(
                    f"{Flag('python')} plays the run in its own env, so it goes with none of "
                    f"env=False, {Flag('agents_fov')} and {Flag('members', True)}. Drop one."
                )
        if self.import_args and not (self.imports and isinstance(self.import_args, str)):
            raise UserError(
                f"{Flag('import_args').name} is one string of arguments for a script. Pass them "
                f"as in {Flag('imports', 'train.py')} {Flag('import_args', '--agents 3')}."
            )

    def refuse_for_loaded(self, what: str) -> None:
        """Refuse any option that was given for `what`, a run that is loaded already."""
        changed = (each for each in self.declared() if getattr(self, each.name) != each.default)
        if names := [each.name for each in changed if each.name != "metric"]:
            raise UserError(
                f"{what} is loaded already, so {listed(names)} cannot apply. Pass that to its "
                "load(), or give its path here."
            )

    @property
    def best_policy(self) -> str | None:
        """The policy whose logged return `best` goes by, or None for that of all agents."""
        kind, _, name = str(self.metric).partition(":")
        return name if kind == "policy" else None
