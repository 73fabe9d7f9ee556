"""The options that say which policies and which env to load."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from visualizer.errors import Flag, UserError, listed
from visualizer.options.declaration import (
    ARGUMENTS,
    JSON_OBJECT,
    POLICY_RULES,
    Options,
    as_text,
    option,
)
from visualizer.options.playing import AnalysisOptions


def can_rank_checkpoints(metric: Any) -> bool:
    """Tell whether training logs this metric, so that it can say which checkpoint is the best."""
    return (
        metric in (None, "collective_return") or re.fullmatch("policy:.+", str(metric)) is not None
    )


class Purpose(NamedTuple):
    """What loading needs to know about the command that will play.

    Attributes:
        horizon: The most steps that an episode will take, if that is limited.
        deterministic: Whether policies will take their best action.
        sample: Whether they will sample, whatever the run's config says.
        sets_level: Whether the command sets the env up in a way of its own, or does not need it.
        needs_our_loop: Whether it is about our own loop, which RLlib's sampler must not replace.
    """

    horizon: int | None = None
    deterministic: bool = False
    sample: bool = False
    sets_level: bool = False
    needs_our_loop: bool = False

    @classmethod
    def of(cls, options: Any) -> "Purpose":
        """Return the purpose of a command with these options."""
        given = vars(options)
        limits = [given[name] for name in ("horizon", "steps") if given.get(name)]
        sets_level = given.get("reset_options") or given.get("env_grid")
        return cls(
            min(limits, default=None),
            given.get("deterministic", False),
            given.get("sample", False),
            bool(sets_level) or not isinstance(options, AnalysisOptions),
        )


@dataclass(frozen=True, kw_only=True)
class LoadOptions(Options, group="Loading"):
    """Which policies and env to load. Resuming compares what these options resolve to."""

    metric: str | None = option(
        None,
        "The logged return that says which checkpoint or trial is the `best`: collective_return or "
        "policy:NAME.",
        group="Metric",
        setting=None,
    )
    checkpoint: int | str = option(
        "last",
        "The checkpoint to load: the number in its folder's name, `last` or `best`.",
        text=as_text(str),
        setting=None,
    )
    trial: str | None = option(
        None,
        "The trial to load from an experiment: a part of its name, a glob, or `best`.",
        setting=None,
    )
    imports: Sequence[str] = option(
        (),
        "Your training script or module that registers the env or model, as a name or a .py file.",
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
        "Play with the Ray and the packages of this interpreter, usually the one that trained "
        "the run.",
        accepts=str | Path | None,
    )
    env: str | Callable[..., Any] | Literal[False] | None = option(
        None,
        "The env to play in: a registered name, a gymnasium id, MODULE:NAME, FILE.py:NAME, harvest "
        "or cleanup.",
        text=as_text(str),
        setting=None,
    )
    env_config: Mapping[str, Any] | None = option(
        None, "Settings to merge into the run's env config.", text=JSON_OBJECT, setting=None
    )
    config: Mapping[str, Any] | None = option(
        None, "Settings to merge into the run's config.", text=JSON_OBJECT
    )
    policy_map: Mapping[str, Any] | None = option(
        None,
        "What plays the agents that match a glob: a policy of this checkpoint, "
        "RESULT[@CHECKPOINT][::POLICY] of any run, a function of yours as MODULE:NAME or "
        "FILE.py:NAME, `random`, `idle`, or `human` to play it yourself in a browser.",
        text=POLICY_RULES,
    )
    run: str | None = option(
        None, "The name of the algorithm, if the run's files do not give it.", setting=None
    )
    allow_unknown_settings: bool = option(
        False, "Play although the run uses RLlib settings that this release does not know."
    )
    allow_writes: bool = option(
        False,
        "Let your code change and delete files, as it does in training. That includes your script.",
        setting=None,
    )
    play_anyway: bool = option(
        False,
        "Play what is refused because it may differ from RLlib's play. The outputs then say so.",
        setting=None,
    )
    self_check: bool = option(
        True,
        "Compare a run that has code of its own with RLlib's sampler, and let that play if they "
        "differ.",
        setting=None,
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

    # This is no option. In Python it is known only when the run first plays.
    purpose: Purpose | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not can_rank_checkpoints(self.metric):
            raise UserError(
                f"{Flag('metric', self.metric)} is not logged in training, so it cannot say which "
                "checkpoint is the best. Use collective_return or policy:NAME."
            )
        if self.python is not None:
            object.__setattr__(self, "python", str(self.python))  # It may be a Path.
            if self.agents_fov:
                raise UserError(
                    f"{Flag('python')} plays the run in its own env, and {Flag('agents_fov')} "
                    "works in the built-in games only. Drop one of them."
                )
        if self.import_args and not (self.imports and isinstance(self.import_args, str)):
            raise UserError(
                f"{Flag('import_args').name} is one string of arguments for a script. Pass them "
                f"as in {Flag('imports', 'train.py')} {Flag('import_args', '--agents 3')}."
            )

    def refuse_for_loaded(self, what: str, loaded: "LoadOptions") -> None:
        """Refuse any other option for `what` than those that it is `loaded` with already."""
        changed = (
            each
            for each in self.declared()
            if getattr(self, each.name) not in (each.default, getattr(loaded, each.name))
        )
        if names := [
            each.name
            for each in changed
            if each.name not in ("metric", "allow_writes", "play_anyway")
        ]:
            raise UserError(
                f"{what} is loaded already, so {listed(names)} cannot apply. Pass that to load() "
                "when you load the run, or give the run's path here instead."
            )

    @property
    def sets_level(self) -> bool:
        """Whether the user has said how the env is set up, so that no curriculum is needed."""
        is_given = self.env_config or "env_config" in (self.config or ())
        return bool(is_given or self.env is False or (self.purpose and self.purpose.sets_level))

    @property
    def best_policy(self) -> str | None:
        """The policy whose logged return decides what is best, or None for all agents."""
        kind, _, name = str(self.metric).partition(":")
        return name if kind == "policy" else None
