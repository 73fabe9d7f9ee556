"""A search finds the episodes in which something holds, or the moments at which it happens."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from visualizer.analyses.command import Command
from visualizer.analyses.rollout import RolloutOptions
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import ARGUMENTS, option

EPISODES = 200


@dataclass(frozen=True, kw_only=True)
class FindOptions(RolloutOptions, group="Search", defaults={"html": True}):
    """The options of a search."""

    where: str | Callable[..., Any] | None = option(
        None,
        "Find the episodes for which this holds in the table of totals, as in 'not is_success'.",
        text=ARGUMENTS,
    )
    when: str | Callable[..., Any] | None = option(
        None,
        "Find the moments at which this holds in the table of steps, as in 'deadlock > 0'.",
        text=ARGUMENTS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.where is None) == (self.when is None):
            raise UserError(
                f"Pass either {Flag('where', 'not is_success')} to find episodes, or "
                f"{Flag('when', 'reward < 0')} to find moments."
            )
        if self.episodes is None:
            object.__setattr__(self, "episodes", EPISODES)


COMMAND = Command(
    package=__name__,
    help="Find the episodes that fail and what they have in common, or the moments at which "
    "something happens. RESULT may also be a save directory with recordings.",
    options=FindOptions,
    without=(
        *("steps", "render", "social_metrics", "log_actions", "series", "record", "maps", "pick"),
        *("port", "video_every", "lower_is_better"),
    ),
    takes_recordings=True,
    tables={
        "found": ("episode", "seed", "agent", "step", "length"),
        "contrast": ("feature", "at", "found", "others", "p_value"),
    },
)
