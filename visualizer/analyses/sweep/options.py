"""The options of a sweep."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from typing_extensions import override

from visualizer.analyses.shapley.options import ShapleyOptions
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import (
    JSON_OBJECT,
    NUMBERS,
    option,
)
from visualizer.options.video import VideoOptions


@dataclass(frozen=True, kw_only=True)
class SweepOptions(VideoOptions, ShapleyOptions, group="Attribution"):
    """The options of a sweep.

    Resuming does not compare `checkpoints` and `shapley` themselves, but the hashes of the
    checkpoints and the list of players.
    """

    checkpoints: Sequence[int] = option(
        (),
        "Only these checkpoints.",
        group="Loading",
        text=NUMBERS,
        setting=None,
        accepts=int | Sequence[int],
    )
    shapley: bool = option(
        False, "Also measure each agent's contribution at each checkpoint.", setting=None
    )
    env_grid: Mapping[str, Any] | None = option(
        None,
        'Play every combination of these env settings: {"key": [values]}.',
        group="Loading",
        text=JSON_OBJECT,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, values in (self.env_grid or {}).items():
            is_list = isinstance(values, Collection) and not isinstance(values, str | Mapping)
            if not (is_list and 0 < len(values) == len(set(map(repr, values)))):
                raise UserError(
                    f"{Flag('env_grid')} has {values!r} for {key}. Give a list of different "
                    'values, as in {"num_agents": [3, 5]}.'
                )

    @override
    def check_for_command_line(self) -> None:
        if not self.shapley and (self.index != "shapley" or self.budget or self.players):
            raise UserError(
                f"{Flag('index')}, {Flag('budget')} and {Flag('players')} need "
                f"{Flag('shapley', True)}. Add that flag, or drop them."
            )
