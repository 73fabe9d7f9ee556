"""Films and metrics during training."""

import io
import logging
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image
from pyarrow import fs
from ray.rllib.callbacks.callbacks import RLlibCallback
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary

from visualizer.analyses.check.training import CALLBACK_FOLDER
from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.result import RolloutResult
from visualizer.api.run import load, play, unwrapped
from visualizer.episodes.metrics import relevant_metrics
from visualizer.errors import UserError
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import MAX_EPISODES
from visualizer.options.project import with_project
from visualizer.portable.randomness import lending_random_state
from visualizer.portable.state.fresh import start_anew
from visualizer.render.video.encoding import start_as_gif
from visualizer.rllib.ray_internals import trial_storage
from visualizer.storage.run_file import run_in
from visualizer.system.files import TemporaryFolder

_GIF_STEPS = 300
_log = logging.getLogger("visualizer")


class TrainingCallback(RLlibCallback):  # type: ignore[misc]
    """The base of the class that `callback` makes. Checkpoints name it, so it must not move."""

    every: ClassVar[int] = 10
    keywords: ClassVar[Mapping[str, Any]] = {}

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **_: Any) -> None:
        """Play a copy of the policies. Whatever goes wrong is logged, and training goes on."""
        if algorithm.iteration % self.every:
            return
        try:
            # The project file was read when the callback was made.
            with lending_random_state(), with_project({}, ()):
                result["visualizer"] = self._measure(algorithm, result)
        except (Exception, SystemExit):
            _log.warning("The rollout of iteration %s failed.", algorithm.iteration, exc_info=True)

    def _measure(self, algorithm: Any, logged: Mapping[str, Any]) -> dict[str, float]:
        run = load(algorithm, **LoadOptions.among({**self.keywords, "metric": None}))
        if not unwrapped(run).env.allows_batches:
            raise UserError(
                "The env's creator gives the same object each time, so a rollout could step the "
                "env that is training. Have the creator make a new env on each call."
            )
        scratch = TemporaryFolder()
        folder = scratch.path / f"iteration_{algorithm.iteration:06}"
        options = RolloutOptions.among(self.keywords)
        options |= {"save_video": True, "video_every": MAX_EPISODES, "cores": 1, "save_dir": folder}
        try:
            play(run, partial(_leaving_no_trace, work=partial(run.rollout, **options)))
        except UserError as error:
            if not (run_in(folder) or {}).get("complete"):
                raise
            _log.warning("%s", error)  # An env with no picture still has its metrics.
        values, video = _means(RolloutResult(folder)), next(folder.glob("episode_000.[mg]*"), None)
        gif = start_as_gif(video, _GIF_STEPS + 1) if video else None
        steps = logged.get("num_env_steps_sampled_lifetime") or logged.get("timesteps_total")
        write_events(scratch.path, int(steps or algorithm.iteration), values, gif)
        _keep(scratch.path, *trial_storage(algorithm))
        return values


def _leaving_no_trace(_: object, work: Callable[[], object]) -> None:
    """Put back what play changes in the user's modules, which training shares."""
    try:
        work()
    finally:
        start_anew()


def _means(result: RolloutResult) -> dict[str, float]:
    names = relevant_metrics(result.metrics, result.returns)
    means = {name: float(result.metrics[name].mean()) for name in names}
    means |= {name: float(result.totals[name].mean()) for name in result.info["kpis"]}
    means |= {f"policy_{p}": v for p, v in result.by_policy[["policy", "value"]].to_numpy()}
    return {name: value for name, value in means.items() if math.isfinite(value)}


def _keep(source: Path, storage: Any, trial: str) -> None:
    """Copy the files to the trial's folder, which may be on another machine or in a bucket."""
    storage = storage or fs.LocalFileSystem()
    for folder in filter(Path.is_dir, source.iterdir()):
        storage.create_dir(f"{trial}/{CALLBACK_FOLDER}/{folder.name}")
    fs.copy_files(str(source), f"{trial}/{CALLBACK_FOLDER}", destination_filesystem=storage)


def write_events(folder: Path, step: int, values: Mapping[str, float], gif: bytes | None) -> None:
    """Write one file of events into `folder`."""
    with SummaryWriter(str(folder), filename_suffix=f".{step}") as writer:
        for name, value in values.items():
            writer.add_scalar(f"visualizer/{name}", value, step)
        if gif:  # add_video would make the same GIF, but needs moviepy.
            width, height = Image.open(io.BytesIO(gif)).size
            image = Summary.Image(
                height=height, width=width, colorspace=3, encoded_image_string=gif
            )
            film = Summary(value=[Summary.Value(tag="visualizer/episode", image=image)])
            writer.file_writer.add_summary(film, step)
