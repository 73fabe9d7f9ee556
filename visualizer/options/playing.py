"""The options that every command that plays episodes shares."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from visualizer.errors import Flag, UserError, check_at_least
from visualizer.options.declaration import (
    DECIMALS,
    JSON_OBJECT,
    JSON_VALUE,
    SEEDS,
    Options,
    as_json,
    as_text,
    option,
)
from visualizer.system.secrets import Cleaner

if TYPE_CHECKING:
    from visualizer.episodes.data import EpisodeTotals

MAX_EPISODES, MAX_BATCH = 10**7, 4096
NOT_FOR_ENTRANTS = ("checkpoint", "missing_agents_behaviour")
DEFAULT_EPISODES = 10  # for each condition of an analysis that has several
MAX_FPS = 1000
Style = Literal["pretty", "fast"]


@dataclass(frozen=True, kw_only=True)
class MeasuringOptions(Options, group="Metric"):
    """Says what is measured of an episode. An analysis stores what `metric` resolves to."""

    metric: Sequence[Any] = option(
        None,
        "What is measured of an episode: a KPI or a social metric by its name, return:GLOB for the "
        "summed return of those agents, policy:NAME for the mean return of a policy's agents, or "
        "info:KEY, which may end in :sum, :mean, :last, :min or :max. In Python it may also be a "
        "function of the episode's totals. The first metric is the one that ranks.",
        text=as_text(list[str]),
        accepts=str | Callable[["EpisodeTotals"], float | None] | Sequence[Any] | None,
        setting=None,
    )
    lower_is_better: Sequence[str] = option(
        (),
        "A metric, or the key of its info, of which less is better. Without this, the direction "
        "is taken from how the metric goes with the return.",
    )
    kpis: Mapping[str, Any] | None = option(
        None,
        "Metrics by their names, to show as the KPIs in place of the env's infos. The default is "
        "the table `metrics` of the project file.",
        python_only=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.kpis, Mapping | None):
            raise UserError(
                f"kpis is {self.kpis!r:.60}. Give a dict, as in {{'backlog': 'info:cost.backlog'}}."
            )


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options, group="Gate"):
    """What must be shown for the exit status to be 0."""

    require: Sequence[Any] = option(
        (),
        "Exit with status 1 unless this is shown for the first entrant, or in `check` for each "
        "trial. An inequality, as in 'is_success >= 0.85', is about the mean, and any other "
        "condition must hold in every episode.",
        text=as_text(list[str]),
        accepts=str | Callable[..., Any] | Sequence[Any],
    )
    not_worse_than: str | None = option(
        None, "Exit with status 1 if that is clearly worse than this reference in any metric."
    )


def metric_name(given: Any) -> str:
    """Return a metric as the user wrote it, or the name of their function."""
    name = getattr(given, "__name__", type(given).__name__) if callable(given) else str(given)
    return name.replace("<lambda>", "metric")


def names_metric(given: str, metric: str) -> bool:
    """Tell whether `given` is a metric's name, or its info's key with or without `info:`."""
    return any(f"{metric}:".startswith(f"{each}:") for each in (given, f"info:{given}"))


@dataclass(frozen=True)
class NewFolderIn:
    """A `save_dir` that is named after the time at which the run starts."""

    parent: Path = field(default_factory=Path("rollouts").absolute)


@dataclass(frozen=True, kw_only=True)
class ModeOptions(Options, group="Play"):
    """Whether trained policies sample. By default they do as their run's config says."""

    deterministic: bool = option(
        False, "Take the best action instead of sampling.", setting=None
    )  # Resuming compares the resulting mode instead, since the run's config can set that too.
    sample: bool = option(
        False, "Sample actions although the run's config turns exploration off.", setting=None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.deterministic and self.sample:
            raise UserError(
                f"{Flag('deterministic', True)} and {Flag('sample', True)} contradict each other. "
                "Pass one of them."
            )


@dataclass(frozen=True, kw_only=True)
class PlayOptions(ModeOptions, group="Play"):
    """How episodes are played."""

    episodes: int | None = option(
        None,
        "How many episodes to play. The default is 1 for a rollout, 100 when picking, 200 for "
        "`find`, 30 for each entrant that is evaluated, 10 for each coalition, checkpoint, "
        "seating or action, and for `check` as many as fit into about a minute.",
        alias="--num-rollouts",
        least=1,
        most=MAX_EPISODES,
    )
    seed: int = option(0, "Episode k uses this seed plus k.", least=0, most=2**62)
    seeds: Sequence[int] = option((), "Play just the episodes with these seeds.", text=SEEDS)
    horizon: int | None = option(
        None,
        "The most steps that an episode may take. In the built-in games, it sets their length.",
        least=1,
        most=2**31,
    )
    reset_options: Mapping[str, Any] | None = option(
        None, "The options for the env's `reset`, such as a scenario.", text=JSON_OBJECT
    )
    missing_agents_behaviour: str | Callable[..., Any] = option(
        "idle",
        "How an absent agent acts: `idle`, `random`, `random_player_action`, or a function of "
        "yours as MODULE:NAME or FILE.py:NAME.",
        text=as_text(str),
        setting="stand_in",
    )
    idle_action: Any = option(
        None, "The action that does nothing, if the env declares none.", text=JSON_VALUE
    )
    from_step: int | None = option(
        None,
        "Let the run's own policies play until this step. Stand-ins and the policy map apply from "
        "then on.",
        least=0,
    )
    observation_noise: Sequence[float] = option(
        (),
        "The standard deviation of Gaussian noise on float observations. `evaluate` takes a list, "
        "such as 0,0.1,0.3.",
        text=DECIMALS,
        accepts=float | Sequence[float],
    )

    read: Sequence[str] = option(
        (),
        "After each step, record this dotted attribute of the env as the info env.ATTRIBUTE.",
        accepts=str | Sequence[str],
    )

    compares_noise: ClassVar[bool] = False  # whether it takes several levels of noise
    counts_actions: ClassVar[bool] = False  # whether it needs each agent's count of each action

    @property
    def noise(self) -> float:
        """The one level of observation noise."""
        return self.observation_noise[0] if self.observation_noise else 0.0

    def seed_of(self, episode: int) -> int:
        """Return an episode's seed. Trial episodes may go on beyond a list of seeds."""
        if not self.seeds:
            return self.seed + episode
        return self.seeds[episode] if episode < len(self.seeds) else max(self.seeds) + episode

    def _take_seeds(self) -> None:
        for each in self.seeds:
            check_at_least(Flag("seeds").name, each, 0)
        if len(set(self.seeds)) < len(self.seeds) or max(self.seeds) > 2**62:
            raise UserError(f"{Flag('seeds').name} has a seed twice, or one above 2**62. Drop it.")
        if self.seed not in (0, self.seeds[0]) or self.episodes not in (None, len(self.seeds)):
            raise UserError(
                f"{Flag('seeds')} lists the episodes to play, so drop {Flag('seed')} and "
                f"{Flag('episodes')}."
            )
        vars(self).update(seeds=tuple(map(int, self.seeds)), episodes=len(self.seeds))
        vars(self).update(seed=self.seeds[0])

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seeds:
            self._take_seeds()
        levels, name = list(self.observation_noise), Flag("observation_noise").name
        are_sizes = all(isinstance(each, Real) and 0 <= float(each) < math.inf for each in levels)
        if not are_sizes or len(set(levels)) < len(levels):
            raise UserError(f"{name} is {levels}. Give different numbers, each at least 0.")
        if len(levels) > 1 and not self.compares_noise:
            raise UserError(
                f"{name} has several levels, which only `evaluate` compares. Give one, with a "
                "point for its decimals, as in 0.1."
            )
        object.__setattr__(self, "observation_noise", tuple(map(float, levels)))


@dataclass(frozen=True, kw_only=True)
class AbsenceOptions(Options, group="Play"):
    """Which agents are absent. Resuming compares the agents that this resolves to."""

    without: Sequence[str] = option(
        (), "Replace the agents that match this glob by stand-ins.", setting=None
    )


@dataclass(frozen=True, kw_only=True)
class WorkerOptions(Options, group="Workers"):
    """Where episodes are played."""

    batch_size: int | None = option(
        None,
        "How many episodes to play at once. With 1, only one copy of the env exists at a time.",
        least=1,
        most=MAX_BATCH,
    )
    workers: int | None = option(None, "Play on this many Ray workers.", least=0, setting=None)
    cores: int | None = option(
        None, "Use at most this many of this machine's cores.", least=1, setting=None
    )
    ray_address: str | None = option(None, "Play on the Ray cluster at this address.", setting=None)
    progress: bool = option(False, "Show a progress bar.", python_only=True, setting=None)


@dataclass(frozen=True, kw_only=True)
class SaveOptions(Options, group="Files"):
    """Where files are written."""

    save_dir: str | Path | NewFolderIn | None = option(
        None,
        "The folder to write to. By default the command makes a new folder under rollouts/, and "
        "Python makes a temporary folder that lasts as long as the result.",
        text=as_text(Path),
        accepts=str | Path | None,
        setting=None,
    )
    overwrite: bool = option(
        False,
        "Replace this command's earlier results in the save directory, once the new ones are "
        "complete.",
        setting=None,
    )


@dataclass(frozen=True, kw_only=True)
class ReportOptions(SaveOptions, group="Files"):
    """The options of `report`."""

    title: str = option("Results", "The heading of the page.")


@dataclass(frozen=True, kw_only=True)
class PlotOptions(Options, group="Files"):
    """How charts are written."""

    plot_format: Literal["png", "pdf", "svg"] = option("png", "The file format of the charts.")


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions(PlotOptions, SaveOptions, WorkerOptions, PlayOptions, group="Files"):
    """What every command that plays episodes takes."""

    resume: bool = option(False, "Complete the interrupted run of this same command.", setting=None)

    @property
    def has_stand_ins(self) -> bool:
        """Whether any agent is absent from any episode."""
        return bool(getattr(self, "without", ()))

    def check_for_command_line(self) -> None:
        """Refuse flags that have no effect together, although Python accepts their keywords."""


class _UnlessTheEnvSays(int):
    """A default value that can be told apart from the same number given by the user."""


@dataclass(frozen=True, kw_only=True)
class VideoOptions(Options, group="Video"):
    """Which episodes are filmed, and how."""

    save_video: bool = option(
        False,
        "Film each episode. A sweep films the first seed under each condition, side by side.",
        setting="outputs.video",
    )
    video_format: Literal["mp4", "gif"] = option(
        "mp4", "The file format of the videos.", setting="video_style.format"
    )
    video_every: int = option(
        1, "Film every Nth episode only.", least=1, setting="outputs.video_every"
    )
    video_length: int | None = option(
        None, "Film the first N steps only.", least=1, setting="video_style.length"
    )
    fps: float = option(
        _UnlessTheEnvSays(10),
        "The frames per second. The default is the env's own rate, or 10 if it has none.",
        setting="video_style.fps",
    )
    scale: int | None = option(
        None,
        "The width of one cell in pixels. The default is 20 for small grids.",
        least=1,
        setting="video_style.scale",
    )
    style: Style = option(
        "pretty",
        "`pretty` has a side panel, and `fast` is the bare grid.",
        setting="video_style.style",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.01 <= self.fps <= MAX_FPS:
            raise UserError(
                f"{Flag('fps').name} is {self.fps:g}. Give a number from 0.01 to {MAX_FPS}."
            )

    @property
    def has_own_fps(self) -> bool:
        """Whether the user set the frame rate."""
        return not isinstance(self.fps, _UnlessTheEnvSays)

    def at_frame_rate(self, fps: float | None) -> Self:
        """Return the options with the env's frame rate, unless the user set a rate."""
        is_usable = fps and 0.01 <= fps <= MAX_FPS and not self.has_own_fps
        return replace(self, fps=fps) if fps and is_usable else self


@dataclass(frozen=True, kw_only=True)
class GridOptions(MeasuringOptions, AbsenceOptions, VideoOptions, AnalysisOptions, group="Loading"):
    """The options of a comparison that is played in each env of a grid."""

    env_grid: Mapping[str, Any] | None = option(
        None, 'Play every combination of these env settings: {"key": [values]}.', text=JSON_OBJECT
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

    @property
    def cells(self) -> list[dict[str, Any]]:
        """The settings of each env. With no grid, there is one env with no settings."""
        return _combinations(self.env_grid or {})

    @property
    def shown_cells(self) -> list[dict[str, Any]]:
        """The same as labels and tables show them, with no secrets."""
        cleaner, grid = Cleaner(), (self.env_grid or {}).items()
        return _combinations(
            {key: cleaner.alternatives(map(as_json, own), key) for key, own in grid}
        )


def _combinations(grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(grid, each, strict=True)) for each in product(*grid.values())]
