"""The callback for RLlib's config. RLlib is imported only when a callback is made."""

from typing import Any, Unpack

from visualizer.analyses.rollout import RolloutOptions
from visualizer.api import keyword_types as types
from visualizer.api.keywords import takes
from visualizer.errors import check_at_least
from visualizer.options.loading import LoadOptions
from visualizer.options.project import project_options

_FIXED = (
    *("checkpoint", "trial", "python", "pick", "render", "save_video", "video_every"),
    *("save_dir", "overwrite", "resume", "workers", "cores", "ray_address", "progress", "steps"),
    "self_check",
)


@takes(LoadOptions, RolloutOptions, without=_FIXED)
def callback(
    every: int = 10, episodes: int = 5, **keywords: "Unpack[types.CallbackKeywords]"
) -> type:
    """Return a class for `config.callbacks(...)` that films and measures during training.

    It writes to rollouts/ in the trial's folder, to TensorBoard, and to the result under
    "visualizer". It works on both API stacks, and a failure is only logged.

    Args:
        every: The number of training iterations between two rollouts.
        episodes: How many episodes to measure. The first episode is filmed.
    """
    from visualizer.analyses.metric import several_metrics
    from visualizer.api.training import TrainingCallback  # imports RLlib

    check_at_least("every", every or 0, 1)
    # The self-check patches Ray, which must not happen beside training.
    given: dict[str, Any] = {**keywords, "episodes": episodes, "self_check": False}
    if given.get("imports") == project_options().get("imports"):
        given |= {"imports": (), "import_args": None}  # Training has registered all that it needs.
    # Bad options are refused now, since a failure during training is only logged.
    LoadOptions(**LoadOptions.among({**given, "metric": None}))
    several_metrics(RolloutOptions(**RolloutOptions.among(given)))
    return type("VisualizerCallback", (TrainingCallback,), {"every": every, "keywords": given})
