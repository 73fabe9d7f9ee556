"""The callback for RLlib's config. Only making one imports RLlib."""

from typing import Unpack

from visualizer.analyses.rollout.options import RolloutOptions
from visualizer.api import keyword_types as types
from visualizer.api.keywords import takes
from visualizer.errors import check_at_least
from visualizer.options.loading import LoadOptions

_FIXED = (
    *("checkpoint", "trial", "python", "metric", "pick", "render", "save_video", "video_every"),
    *("save_dir", "overwrite", "resume", "workers", "cores", "ray_address", "progress", "steps"),
)


@takes(LoadOptions, RolloutOptions, without=_FIXED)
def callback(
    every: int = 10, episodes: int = 5, **keywords: "Unpack[types.CallbackKeywords]"
) -> type:
    """Return a class for `config.callbacks(...)` that films and measures during training.

    It writes to rollouts/ in the trial's folder, to TensorBoard, and to the result under
    "visualizer". It works on both API stacks, and a failure is only logged.

    Args:
        every: Play after every so many iterations.
        episodes: How many to measure. The first is filmed.
    """
    from visualizer.api.training import TrainingCallback  # imports RLlib

    check_at_least("every", every or 0, 1)
    given = {**keywords, "episodes": episodes}
    for group in (LoadOptions, RolloutOptions):  # Now is the time to refuse them.
        group(**group.among(given))
    return type("VisualizerCallback", (TrainingCallback,), {"every": every, "keywords": given})
