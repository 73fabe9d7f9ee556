"""The options of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import override

from visualizer.analyses.shapley.options import ShapleyOptions
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import CHECKPOINTS, option
from visualizer.options.playing import (
    AbsenceOptions,
    GridOptions,
    SeveralMetricsOptions,
    VideoOptions,
)


@dataclass(frozen=True, kw_only=True)
class SweepOptions(
    SeveralMetricsOptions,
    AbsenceOptions,
    GridOptions,
    VideoOptions,
    ShapleyOptions,
    group="Attribution",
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

    @override
    def check_for_command_line(self) -> None:
        if not self.shapley and (self.index != "shapley" or self.budget or self.players):
            raise UserError(
                f"{Flag('index')}, {Flag('budget')} and {Flag('players')} need "
                f"{Flag('shapley', True)}. Add that flag, or drop them."
            )
