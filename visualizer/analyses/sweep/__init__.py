"""A sweep takes the same measures at each checkpoint of one or more trials."""

from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import override

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.analyses.shapley import ShapleyOptions
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import CHECKPOINTS, option
from visualizer.options.playing import (
    GridOptions,
)


@dataclass(frozen=True, kw_only=True)
class SweepOptions(
    GridOptions,
    ShapleyOptions,
    group="Attribution",
    defaults={"metric": "collective_return"},
):
    """The options of a sweep.

    Resuming does not compare `checkpoints` and `shapley` themselves, but the hashes of the
    checkpoints and the list of players.
    """

    checkpoints: Sequence[int | str] = option(
        (),
        "Only these checkpoints: their numbers, `last` or `best`.",
        group="Loading",
        text=CHECKPOINTS,
        setting=None,
        accepts=int | str | Sequence[int | str],
    )
    shapley: bool = option(
        False, "Also measure each agent's contribution at each checkpoint.", setting=None
    )

    @property
    @override
    def has_stand_ins(self) -> bool:
        return bool(self.without or self.shapley)

    @override
    def check_for_command_line(self) -> None:
        if not self.shapley and (self.index != "shapley" or self.budget or self.players):
            raise UserError(
                f"{Flag('index')}, {Flag('budget')} and {Flag('players')} need "
                f"{Flag('shapley', True)}. Add that flag, or drop them."
            )


COMMAND = Command(
    package=__name__,
    help="Take the same measures at each checkpoint of a run, an experiment or several runs.",
    options=SweepOptions,
    takes="trials",
    operands={
        "result": "The folder of a trial or of an experiment.",
        "*more": "More such folders.",
    },
    without=("checkpoint", "video_every"),
    tables={
        "sweep": ("checkpoint", "measure", "agent", *ESTIMATE, "trial", "env_steps"),
        "sweep_seeds": (
            "checkpoint",
            "measure",
            "agent",
            *ESTIMATE,
            "group",
            "env_steps",
            "trials",
        ),
    },
    charts={"sweep": ("sweep", "sweep_seeds")},
)
