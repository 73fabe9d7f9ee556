"""Groups of options that several commands take."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from visualizer.loading.setup import Setup
    from visualizer.outputs.style import VideoStyle
    from visualizer.work.attribution import Question
    from visualizer.work.options import Play
    from visualizer.work.session import Destination

PLAY, LOADING, FILES, VIDEO, ATTRIBUTION, WORKERS, OLDER = (
    Group(name, sort_key=index)
    for index, name in enumerate(
        ("Play", "Loading", "Files", "Video", "Attribution", "Workers", "For older scripts")
    )
)


def _user_error(message: str) -> Exception:
    from visualizer.core import UserError

    return UserError(message)


def parse_json(option: str, text: str | None, *, must_be_object: bool = True) -> Any:
    if text is None:
        return {} if must_be_object else None
    try:
        value = json.loads(text)
    except ValueError as error:
        example = "'{\"num_agents\": 3}'" if must_be_object else "4 or '[0.0, 0.0]'"
        raise _user_error(
            f"{option} {text} is not JSON ({error}). Write it as in {example}."
        ) from error
    if must_be_object and not isinstance(value, dict):
        raise _user_error(f"{option} {text} is not a JSON object. Put it in braces, with keys.")
    return value


@Parameter(name="*", group=LOADING)
@dataclass(kw_only=True)
class LoadOptions:
    imports: Annotated[list[str], Parameter(name="--import", show_default=False)] = field(
        default_factory=list
    )
    """Your module, or its .py file, that registers the env or model. Repeatable."""
    env: str | None = None
    """A registered name, a gymnasium id, module:factory, harvest or cleanup."""
    env_config: str | None = None
    """JSON to merge over the run's env config."""
    config: str | None = None
    """JSON to merge over the run's config."""
    policy_map: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """GLOB=POLICY: which agents use which policy. Repeatable."""
    run: str | None = None
    """The algorithm, where the files do not say."""
    agents_fov: Annotated[list[int], Parameter(consume_multiple=True, show_default=False)] = field(
        default_factory=list
    )
    """How many cells each agent sees around it, in the built-in games."""

    def load(
        self, result: str | None, checkpoint: int | str | None, *, random: bool = False
    ) -> "Setup":
        from visualizer.loading.settings import Source
        from visualizer.loading.setup import load_setup

        if random and result is not None:
            raise _user_error(f"--random plays without a checkpoint. Drop it, or drop {result}.")
        if not random and result is None:
            raise _user_error(
                "Give a RESULT: a trial folder, a checkpoint, or `demo`. Or play with --random "
                "--env NAME."
            )
        source = Source(
            result,
            "last" if checkpoint is None else checkpoint,
            imports=self.imports,
            env=self.env,
            env_config=parse_json("--env-config", self.env_config),
            config=parse_json("--config", self.config),
            policy_map=self._rules(),
            algorithm=self.run,
            view_radius=self.agents_fov,
        )
        return load_setup(source)

    def _rules(self) -> dict[str, str]:
        rules: dict[str, str] = {}
        for rule in self.policy_map:
            pattern, _, policy = rule.rpartition("=")
            if not pattern:
                raise _user_error(
                    f"--policy-map {rule} is not GLOB=POLICY. Write it as in 'agent-*=shared'."
                )
            rules.setdefault(pattern, policy)
        return rules


@Parameter(name="*", group=PLAY)
@dataclass(kw_only=True)
class PlayOptions:
    episodes: Annotated[int | None, Parameter(alias="--num-rollouts")] = None
    """How many to play: 1 by default; 10 for each coalition, or each checkpoint of a sweep."""
    horizon: int | None = None
    """The longest episode, in steps."""
    seed: int = 0
    """Episode k uses this seed plus k."""
    deterministic: bool = False
    """Take the best action instead of sampling."""
    missing_agents_behaviour: Literal["idle", "random", "random_player_action"] = "idle"
    """How an absent agent acts."""
    idle_action: str | None = None
    """The action that does nothing, as JSON, if the env declares none."""
    batch_size: Annotated[int | None, Parameter(group=WORKERS)] = None
    """Episodes played at once. Use 1 for an env that allows one copy only."""
    workers: Annotated[int | None, Parameter(group=WORKERS)] = None
    """Play on this many Ray workers."""
    ray_address: Annotated[str | None, Parameter(group=WORKERS)] = None
    """Play on the Ray cluster at this address."""

    def play(self) -> "Play":
        from visualizer.work.options import Play

        return Play(
            episodes=self.episodes,
            seed=self.seed,
            horizon=self.horizon,
            deterministic=self.deterministic,
            stand_in=self.missing_agents_behaviour,
            idle_action=parse_json("--idle-action", self.idle_action, must_be_object=False),
            batch_size=self.batch_size,
            workers=self.workers,
            ray_address=self.ray_address,
            progress=True,
        )


@Parameter(name="*", group=FILES)
@dataclass(kw_only=True)
class SaveOptions:
    save_dir: Path | None = None
    """Where to write. By default, a new folder under rollouts/."""
    overwrite: bool = False
    """Replace earlier results there."""

    def destination(self, *, resume: bool = False) -> "Destination":
        from visualizer.work.session import Destination

        return Destination(self.save_dir and self.save_dir.expanduser(), self.overwrite, resume)


Resume = Annotated[
    bool, Parameter(group=FILES, help="Complete the interrupted run of this same command.")
]
Checkpoint = Annotated[
    str | None,
    Parameter(
        group=LOADING, help="The number in the folder's name, `last` (the default) or `best`."
    ),
]


@Parameter(name="*", group=VIDEO)
@dataclass(kw_only=True)
class VideoOptions:
    save_video: bool = False
    """Write an MP4 file for each episode."""
    fps: float | None = None
    """Frames a second (10)."""
    scale: int | None = None
    """Pixels a cell (20 for small grids)."""
    style: Literal["pretty", "fast"] | None = None
    """`pretty` (the default) has a side panel; `fast` is the bare grid."""
    video_every: int = 1
    """Film every Nth episode only."""
    video_length: int | None = None
    """Film the first N steps only."""

    def over(self, base: "VideoStyle") -> "VideoStyle":
        return base.changed(
            fps=self.fps, scale=self.scale, style=self.style, length=self.video_length
        )


@Parameter(name="*", group=ATTRIBUTION)
@dataclass(kw_only=True)
class QuestionOptions:
    index: Literal["shapley", "banzhaf"] = "shapley"
    """How contributions are weighed."""
    metric: str = "collective_return"
    """What is attributed: this, or mean_return, efficiency, equality, sustainability or peace."""
    budget: int | None = None
    """Sample, playing at most this many coalitions."""
    players: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """Attribute only the agents that match this glob; the rest always play. Repeatable."""

    def question(self) -> "Question":
        from visualizer.work.attribution import Question

        return Question(self.index, self.metric, self.budget, self.players)


def one_checkpoint(number: str | None, option: str | None) -> str | None:
    if number and option and number != option:
        raise _user_error(
            f"The checkpoint is given twice, as {number} and as --checkpoint {option}. Drop one."
        )
    return number or option
