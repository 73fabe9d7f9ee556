"""A rollout plays episodes, and writes their tables, videos and recordings."""

from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import override

from visualizer.analyses.command import Command
from visualizer.errors import Flag, UserError, check_choice
from visualizer.options.declaration import (
    option,
)
from visualizer.options.playing import (
    AbsenceOptions,
    AnalysisOptions,
    MeasuringOptions,
    SaveOptions,
    VideoOptions,
)

EPISODES_TO_PICK_FROM = 100
PICKS = ("best", "worst", "median")


@dataclass(frozen=True, kw_only=True)
class RolloutOptions(
    AbsenceOptions, MeasuringOptions, VideoOptions, AnalysisOptions, group="Files"
):
    """The options of a rollout."""

    steps: int | None = option(None, "Stop after this many steps in all.", group="Play", least=1)
    agents_active: int | None = option(
        None,
        "Keep only this many agents, and replace the later ones by stand-ins.",
        group="Play",
        setting=None,
    )
    render: bool = option(False, "Show play in a window.", group="Video", setting=None)
    social_metrics: bool = option(False, "Write rewards.csv and plots.", setting="outputs.rewards")
    log_actions: bool = option(False, "Write actions.csv.", setting="outputs.actions")
    series: bool = option(
        False,
        "Write series.csv, with the observations, actions, rewards and infos of every step, and "
        "plot those of the first episode.",
        setting="outputs.series",
    )
    record: bool = option(
        False, "Write a recording of each episode, for `replay`.", setting="outputs.record"
    )
    frames: bool = option(
        True,
        "Whether recordings and the player hold pictures. Without them the env is not rendered, "
        "and they still have every step's actions, rewards and infos.",
        setting="outputs.frames",
    )
    html: bool = option(False, "Write the player, replay.html.", setting="outputs.html")
    maps: bool = option(
        False, "Write positions.csv, and maps of where the agents went.", setting="outputs.maps"
    )
    position: str | None = option(None, "The key of the info that holds an agent's x and y.")
    pick: Sequence[str] = option(
        (), "Film and record only the `best`, `worst` or `median` episode.", group="Video"
    )

    port: int = option(
        0,
        "The port of the page on which a `human` plays. By default a free one is taken.",
        group="Play",
        least=0,
        most=65535,
        setting=None,
    )

    @property
    @override
    def has_stand_ins(self) -> bool:
        return bool(self.without) or self.agents_active is not None

    def shows(self, output: str) -> bool:
        """Tell whether this output is asked for. `pick` alone asks for a video and a recording."""
        is_bare = self.pick and not (self.save_video or self.record or self.html)
        return bool(getattr(self, output) or (is_bare and self.save_dir is not None))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.pick:
            check_choice(Flag("pick").name, name, PICKS)
        if self.pick and (self.steps or self.render or self.video_every > 1):
            raise UserError(
                f"{Flag('pick')} chooses among whole episodes after all have ended, so it cannot "
                f"be combined with {Flag('steps')}, {Flag('render', True)} or "
                f"{Flag('video_every')}. Drop one of them."
            )
        if self.pick and self.episodes is None:
            object.__setattr__(self, "episodes", EPISODES_TO_PICK_FROM)
        if self.render and (self.workers or self.ray_address):
            raise UserError(
                f"{Flag('render', True)} shows play in this process. Drop it, or drop "
                f"{Flag('workers')} and {Flag('ray_address')}."
            )


@dataclass(frozen=True, kw_only=True)
class ReplayOptions(VideoOptions, SaveOptions, group="Files"):
    """The options of `replay`."""

    html: bool = option(False, "Write the player too, when videos are asked for.")
    label: Sequence[str] = option((), "What to call each side of a comparison. Give it twice.")


COMMAND = Command(package=__name__, help="Play episodes.", options=RolloutOptions)
