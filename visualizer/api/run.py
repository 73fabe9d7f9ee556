"""A loaded run, and what can be done with it."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from visualizer.api.episodes import Episode
from visualizer.api.results import RolloutResult, ShapleyResult, SweepResult
from visualizer.core import UserError
from visualizer.loading.settings import Source
from visualizer.loading.setup import Setup, load_setup
from visualizer.outputs.style import Style, VideoStyle
from visualizer.shapley.estimators import Index
from visualizer.shapley.stand_ins import Behaviour
from visualizer.work.attribution import Attribution, Question
from visualizer.work.description import label
from visualizer.work.options import Play
from visualizer.work.rollouts import Rollout
from visualizer.work.session import Destination, TemporaryFolder
from visualizer.work.sweeps import Sweep
from visualizer.work.writer import Outputs

RECORDED_EPISODES = 10


class Options(TypedDict, total=False):
    """The keywords that `rollout`, `shapley` and `sweep` share."""

    horizon: int | None
    deterministic: bool
    missing_agents_behaviour: Behaviour
    idle_action: Any
    batch_size: int | None
    workers: int | None
    ray_address: str | None
    progress: bool
    save_dir: str | Path | None
    overwrite: bool
    resume: bool


def load(
    result: Any = None,
    checkpoint: int | str = "last",
    *,
    imports: str | Sequence[str] = (),
    env: Any = None,
    env_config: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    policy_map: Mapping[str, str] | None = None,
    run: str | None = None,
    agents_fov: int | Sequence[int] = (),
) -> "Run":
    """Load a result folder, a checkpoint, "demo" or a live RLlib Algorithm; None plays at random.

    The arguments are the command line's options. `env` may also be a class or a function that
    takes the env config. Loading can execute code that is stored in the run.
    """
    path, keeps = _place_of(result)
    source = Source(
        path,
        checkpoint,
        imports=_many(imports),
        env=env,
        env_config=env_config or {},
        config=config or {},
        policy_map=policy_map or {},
        algorithm=run,
        view_radius=[agents_fov] if isinstance(agents_fov, int) else agents_fov,
    )
    return Run(load_setup(source), keeps)


def _place_of(result: Any) -> tuple[str | None, TemporaryFolder | None]:
    """A live Algorithm is saved to a folder, which must last as long as the run."""
    if result is None or result == "demo":
        return result, None
    if hasattr(result, "save") and hasattr(result, "config"):
        folder = TemporaryFolder()
        result.save(str(folder.path))
        return str(folder.path), folder
    path = getattr(result, "path", result)  # as Tune's Result and Checkpoint have
    if not isinstance(path, str | os.PathLike):
        raise UserError(
            f"Cannot load a {type(result).__name__}. Give a path, 'demo' or an Algorithm."
        )
    return str(Path(path).expanduser().absolute()), None


class Run:
    """One checkpoint's policies with their env. Made by `load`.

    Each method takes its command's options as keywords. Without `save_dir`, the files go to a
    temporary folder that lasts as long as the result.
    """

    def __init__(self, setup: Setup, keeps: object = None) -> None:
        self._setup, self._keeps = setup, keeps

    @property
    def checkpoint(self) -> int | None:
        return self._setup.saved.checkpoint.number if self._setup.saved else None

    @property
    def policies(self) -> list[str]:
        return list(self._setup.saved.policies) if self._setup.saved else []

    @property
    def agents(self) -> list[str]:
        """Those that the env declares."""
        return [str(agent) for agent in self._setup.declared_agents]

    def rollout(
        self,
        episodes: int | None = None,
        seed: int = 0,
        *,
        steps: int | None = None,
        without: str | Sequence[str] = (),
        agents_active: int | None = None,
        save_video: bool = False,
        video_every: int = 1,
        video_length: int | None = None,
        fps: float = 10,
        scale: int | None = None,
        style: Style = "pretty",
        render: bool = False,
        social_metrics: bool = False,
        log_actions: bool = False,
        record: bool = False,
        html: bool = False,
        **options: Unpack[Options],
    ) -> RolloutResult:
        """Play episodes: one, unless `episodes` or `steps` says more."""
        play, destination = _split(episodes, seed, options)
        outputs = Outputs(
            video=save_video,
            video_every=video_every,
            style=VideoStyle(fps, scale, style, video_length),
            render=render,
            rewards=social_metrics,
            actions=log_actions,
            record=record,
            html=html,
            record_first=RECORDED_EPISODES if destination.keeps else 0,
        )
        rollout = Rollout(self._setup, play, outputs, steps, _many(without), agents_active)
        folder = rollout.run(destination)
        replay = partial(_play_again, rollout, RolloutResult(folder))
        return RolloutResult(folder, destination.keeps, replay)

    def shapley(
        self,
        episodes: int | None = None,
        seed: int = 0,
        *,
        index: Index = "shapley",
        metric: str = "collective_return",
        budget: int | None = None,
        players: str | Sequence[str] = (),
        **options: Unpack[Options],
    ) -> ShapleyResult:
        """Each agent's contribution, from `episodes` (10) for each coalition."""
        play, destination = _split(episodes, seed, options)
        question = Question(index, metric, budget, _many(players))
        folder = Attribution(self._setup, play, question).run(destination)
        return ShapleyResult(folder, destination.keeps)

    def sweep(
        self,
        episodes: int | None = None,
        seed: int = 0,
        *,
        checkpoints: Sequence[int] = (),
        shapley: bool = False,
        index: Index = "shapley",
        metric: str = "collective_return",
        budget: int | None = None,
        players: str | Sequence[str] = (),
        **options: Unpack[Options],
    ) -> SweepResult:
        """Returns and social metrics at these checkpoints (all), from `episodes` (10) each."""
        play, destination = _split(episodes, seed, options)
        question = Question(index, metric, budget, _many(players)) if shapley else None
        folder = Sweep(self._setup, play, checkpoints, question).run(destination)
        return SweepResult(folder, destination.keeps)

    def algorithm(self) -> Any:
        """The full RLlib Algorithm, on the CPU with no remote workers. This starts Ray."""
        from visualizer.loading.full_algorithm import build_algorithm

        return build_algorithm(self._setup)

    def __repr__(self) -> str:
        return f"<Run {label(self._setup)}>"


def _many(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(each) for each in given]


def _split(episodes: int | None, seed: int, options: Options) -> tuple[Play, Destination]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}")
    rest: dict[str, Any] = dict(options)
    place = rest.pop("save_dir", None), rest.pop("overwrite", False), rest.pop("resume", False)
    stand_in = rest.pop("missing_agents_behaviour", "idle")
    return Play(episodes, seed, stand_in=stand_in, **rest), Destination.of(*place)


def _play_again(rollout: Rollout, earlier: RolloutResult, number: int) -> Episode:
    """Record an episode that was not recorded, and make sure that it is the same one."""
    folder, returns = TemporaryFolder(), earlier.returns
    steps = int(earlier.metrics.set_index("episode")["steps"][number])
    played = rollout.record_again(number, steps, folder.path)
    episode = Episode(played, rollout.outputs.style, folder)
    rows = returns[returns["episode"] == number]
    now = [episode.returns.get(agent, np.inf) for agent in rows["agent"]]
    if not np.allclose(now, rows["return"], rtol=1e-3, equal_nan=True):
        raise UserError(
            f"Episode {number} was not recorded, and playing its seed again gave other returns: "
            "the env has randomness that its seed does not set. Pass record=True to rollout()."
        )
    return episode
