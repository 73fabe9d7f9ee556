"""Every option, declared once.

The command line's flags and help, the Python keywords and their docstrings, the validation and
the settings that `--resume` compares all derive from these declarations. This module imports
nothing heavy, so that `--help` is quick.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from visualizer.errors import UserError, check_choice, listed
from visualizer.options import (
    ARGUMENTS,
    JSON_OBJECT,
    JSON_VALUE,
    NUMBERS,
    POLICY_RULES,
    Options,
    as_text,
    option,
)

MAX_EPISODES, MAX_BATCH, MAX_FPS = 10**7, 4096, 1000
NOT_FOR_ENTRANTS = ("checkpoint", "python", "missing_agents_behaviour")
DEFAULT_EPISODES = 10  # for each condition of an analysis that has several
EPISODES_TO_PICK_FROM = 100

Behaviour = Literal["idle", "random", "random_player_action"]
Index = Literal["shapley", "banzhaf"]
Style = Literal["pretty", "fast"]
PICKS = ("best", "worst", "median")
_METRICS = (
    "a social metric, return:GLOB for those agents' summed return, policy:NAME for the mean of a "
    "policy's, or info:KEY. In Python, also a function of an episode's totals."
)


class _UnlessTheEnvSays(int):
    """A default that can be told from the same number, given."""


def can_rank_checkpoints(metric: Any) -> bool:
    """Tell whether training logs this metric, so that `best` can go by it."""
    return (
        metric in (None, "collective_return") or re.fullmatch("policy:.+", str(metric)) is not None
    )


@dataclass(frozen=True)
class NewFolderIn:
    """A `save_dir` that is named after the time at which the run starts."""

    parent: Path = field(default_factory=Path("rollouts").absolute)


@dataclass(frozen=True, kw_only=True)
class LoadOptions(Options, group="Loading"):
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
    metric: str | None = option(
        None, "policy:NAME has `best` go by that policy's logged return.", setting=None
    )
    imports: Sequence[str] = option(
        (),
        "Your training script or module, by name or .py file, that registers the env or model.",
        flag="--import",
        setting=None,
    )
    import_args: str | None = option(
        None,
        "The arguments that the last imported script was run with, as one string.",
        text=ARGUMENTS,
    )
    python: str | None = option(
        None, "Play with this interpreter's Ray and packages: the one that trained the run."
    )
    env: Any = option(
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
        "RESULT[@CHECKPOINT][::POLICY] of any run, `random` or `idle`.",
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
        (), "How many cells each agent sees around it, in the built-in games.", setting=None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not can_rank_checkpoints(self.metric):
            raise UserError(
                f"--metric {self.metric} is nothing that training logged. `best` goes by "
                "collective_return or by policy:NAME."
            )
        if self.python is not None:
            object.__setattr__(self, "python", str(self.python))  # from a Path
            if self.env is False or self.agents_fov or self.members:
                raise UserError(
                    "--python plays the run in its own env, so it goes with none of env=False, "
                    "--agents-fov and --members. Drop one."
                )
        if self.import_args and not (self.imports and isinstance(self.import_args, str)):
            raise UserError(
                "--import-args is one string of arguments for a script. Pass them as in "
                '--import train.py --import-args "--agents 3".'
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
        kind, _, name = (self.metric or "").partition(":")
        return name if kind == "policy" else None


@dataclass(frozen=True, kw_only=True)
class PlayOptions(Options, group="Play"):
    """How episodes are played."""

    episodes: int | None = option(
        None,
        "How many to play: 1; 100 to pick from; 10 for each coalition, checkpoint or seating.",
        alias="--num-rollouts",
        least=1,
        most=MAX_EPISODES,
    )
    seed: int = option(0, "Episode k uses this seed plus k.", least=0, most=2**62)
    horizon: int | None = option(
        None,
        "The longest episode, in steps. It lengthens the built-in games too.",
        least=1,
        most=2**31,
    )
    deterministic: bool = option(
        False, "Take the best action instead of sampling.", setting=None
    )  # compared as the mode, which the run's config can also set
    sample: bool = option(
        False, "Sample actions although the run's config turns exploration off.", setting=None
    )
    missing_agents_behaviour: Behaviour = option(
        "idle", "How an absent agent acts.", setting="stand_in"
    )
    idle_action: Any = option(
        None, "The action that does nothing, if the env declares none.", text=JSON_VALUE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.deterministic and self.sample:
            raise UserError("--deterministic and --sample contradict each other. Pass one of them.")


@dataclass(frozen=True, kw_only=True)
class WorkerOptions(Options, group="Workers"):
    """Where episodes are played."""

    batch_size: int | None = option(
        None,
        "Episodes played at once. Use 1 for an env that allows one copy only.",
        least=1,
        most=MAX_BATCH,
    )
    workers: int | None = option(None, "Play on this many Ray workers.", least=0, setting=None)
    cores: int | None = option(
        None, "Use at most this many of this machine's cores.", least=1, setting=None
    )
    ray_address: str | None = option(None, "Play on the Ray cluster at this address.", setting=None)
    progress: bool = option(False, "Show a progress bar.", flag=None, setting=None)


@dataclass(frozen=True, kw_only=True)
class SaveOptions(Options, group="Files"):
    """Where files are written."""

    save_dir: str | Path | NewFolderIn | None = option(
        None,
        "Where to write. By default the command makes a new folder under rollouts/, and Python "
        "a temporary one that lasts as long as the result.",
        text=as_text(Path),
        setting=None,
    )
    overwrite: bool = option(
        False, "Replace this command's earlier results there, once it is complete.", setting=None
    )


@dataclass(frozen=True, kw_only=True)
class PlotOptions(Options, group="Files"):
    """How charts are written."""

    plot_format: Literal["png", "pdf", "svg"] = option("png", "The file format of the charts.")


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions(PlotOptions, SaveOptions, WorkerOptions, PlayOptions, group="Files"):
    """What every command that plays episodes takes."""

    resume: bool = option(False, "Complete the interrupted run of this same command.", setting=None)


@dataclass(frozen=True, kw_only=True)
class VideoOptions(Options, group="Video"):
    """Which episodes are filmed, and how."""

    save_video: bool = option(
        False,
        "Film each episode; in a sweep, the first seed under each condition, tiled.",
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
        "Frames a second: the env's own rate, or else 10.",
        setting="video_style.fps",
    )
    scale: int | None = option(
        None, "Pixels a cell: 20 for small grids.", least=1, setting="video_style.scale"
    )
    style: Style = option(
        "pretty", "`pretty` has a side panel; `fast` is the bare grid.", setting="video_style.style"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.01 <= self.fps <= MAX_FPS:
            raise UserError(f"--fps is {self.fps:g}. Give a number from 0.01 to {MAX_FPS}.")

    def at_frame_rate(self, fps: float | None) -> Self:
        """Return the options with the env's frame rate, unless the user gave one."""
        is_open = isinstance(self.fps, _UnlessTheEnvSays)
        return replace(self, fps=fps) if is_open and fps and 0.01 <= fps <= MAX_FPS else self


@dataclass(frozen=True, kw_only=True)
class RolloutOptions(VideoOptions, AnalysisOptions, group="Files"):
    """The options of a rollout."""

    steps: int | None = option(None, "Stop after this many steps in all.", group="Play", least=1)
    # These two are compared as the absent agents that they resolve to.
    without: Sequence[str] = option(
        (), "Replace the agents that match this glob by stand-ins.", group="Play", setting=None
    )
    agents_active: int | None = option(
        None, "Replace the agents after the first K by stand-ins.", group="Play", setting=None
    )
    render: bool = option(False, "Show play in a window.", group="Video", setting=None)
    social_metrics: bool = option(False, "Write rewards.csv and plots.", setting="outputs.rewards")
    log_actions: bool = option(False, "Write actions.csv.", setting="outputs.actions")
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
    position: str | None = option(None, "The info that holds an agent's x and y.")
    pick: Sequence[str] = option(
        (), "Film and record only the `best`, `worst` or `median` episode.", group="Video"
    )
    metric: Any = option(
        None, f"What picking and `best` go by: {_METRICS}", group="Video", text=as_text(str)
    )

    def shows(self, output: str) -> bool:
        """Tell whether the flag of this name is on. Picking alone means a video and a recording."""
        is_bare = self.pick and not (self.save_video or self.record or self.html)
        return bool(getattr(self, output) or (is_bare and self.save_dir is not None))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.pick:
            check_choice("--pick", name, PICKS)
        if self.pick and (self.steps or self.render or self.video_every > 1):
            raise UserError(
                "--pick chooses among whole episodes once all have ended, so it goes with none of "
                "--steps, --render and --video-every. Drop one."
            )
        if self.metric is not None and not self.pick:
            raise UserError(
                "--metric says what --pick or `best` goes by. Add --pick best or --checkpoint "
                "best, or drop it."
            )
        if self.pick and self.episodes is None:
            object.__setattr__(self, "episodes", EPISODES_TO_PICK_FROM)
        if self.render and (self.workers or self.ray_address):
            raise UserError(
                "--render shows play in this process. Drop it, or drop --workers and --ray-address."
            )


@dataclass(frozen=True, kw_only=True)
class AttributionOptions(Options, group="Attribution"):
    """What is attributed to whom."""

    index: Index = option("shapley", "How contributions are weighed.")
    metric: Any = option("collective_return", f"What is measured: {_METRICS}", text=as_text(str))
    budget: int | None = option(
        None, "Sample, playing at most this many coalitions.", least=1, most=MAX_EPISODES
    )
    players: Sequence[str] = option(
        (), "Attribute only the agents that match this glob; the rest always play."
    )


@dataclass(frozen=True, kw_only=True)
class ShapleyOptions(AttributionOptions, AnalysisOptions):
    """The options of a Shapley run."""


@dataclass(frozen=True, kw_only=True)
class SweepOptions(VideoOptions, ShapleyOptions, group="Attribution"):
    """The options of a sweep. The first two are compared by the checkpoints' hashes and players."""

    checkpoints: Sequence[int] = option(
        (), "Only these checkpoints.", group="Loading", text=NUMBERS, setting=None
    )
    shapley: bool = option(False, "Also give each agent's contribution.", setting=None)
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
                    f"--env-grid has {values!r} for {key}. Give a list of different values, as in "
                    '{"num_agents": [3, 5]}.'
                )


@dataclass(frozen=True, kw_only=True)
class CrossplayOptions(AnalysisOptions, group="Comparison"):
    """The options of cross-play."""

    focal: Sequence[str] = option(
        (), "The agents that a row's entrant plays, by glob. By default each in turn, alone."
    )
    metric: Any = option(
        None, f"The value, if not the focal agents' mean return: {_METRICS}", text=as_text(str)
    )
    budget: int | None = option(
        None, "Sample, playing at most this many pairs.", least=1, most=MAX_EPISODES
    )


@dataclass(frozen=True, kw_only=True)
class SchellingOptions(AnalysisOptions):
    """The options of a Schelling diagram."""


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Options, group="Play"):
    """The options of `verify`."""

    episodes: int = option(3, "How many episodes to compare.", least=1, most=MAX_EPISODES)
    seed: int = option(0, "Episode k uses this seed plus k.", least=0, most=2**31)
    horizon: int = option(1000, "Compare at most this many steps of each episode.", least=1)


@dataclass(frozen=True, kw_only=True)
class ReplayOptions(VideoOptions, SaveOptions, group="Files"):
    """The options of `replay`."""

    html: bool = option(False, "Write the player even with --save-video.")
    label: Sequence[str] = option((), "What to call each side of a comparison: give two.")
