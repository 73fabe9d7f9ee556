"""The keywords of the API's functions, for editors and type checkers.

scripts/keyword_types.py writes this file from the declared options. Do not edit it by hand.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from visualizer.episodes.data import EpisodeTotals


class ReportKeywords(TypedDict, total=False):
    overwrite: bool
    save_dir: str | Path | None
    title: str


class VerifyKeywords(TypedDict, total=False):
    episodes: int
    horizon: int
    seed: int


class ExportKeywords(VerifyKeywords, total=False):
    deterministic: bool
    overwrite: bool
    sample: bool
    save_dir: str | Path | None


class LoadKeywords(TypedDict, total=False):
    agents_fov: int | Sequence[int]
    allow_unknown_settings: bool
    allow_writes: bool
    config: Mapping[str, Any] | None
    env: str | Callable[..., Any] | Literal[False] | None
    env_config: Mapping[str, Any] | None
    import_args: str | None
    imports: Path | Sequence[str | Path]
    members: bool
    metric: str | Callable[[EpisodeTotals], float | None] | None
    play_anyway: bool
    policy_map: Mapping[str, Any] | None
    python: str | Path | None
    run: str | None
    self_check: bool
    trial: str | None


class ShapleyKeywords(TypedDict, total=False):
    batch_size: int | None
    budget: int | None
    cores: int | None
    deterministic: bool
    from_step: int | None
    horizon: int | None
    idle_action: Any
    index: Literal["shapley", "banzhaf"]
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | None
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    overwrite: bool
    players: Sequence[str]
    plot_format: Literal["png", "pdf", "svg"]
    progress: bool
    ray_address: str | None
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    workers: int | None


class ExplainKeywords(TypedDict, total=False):
    agent: str | int | None
    batch_size: int | None
    cores: int | None
    deterministic: bool
    fps: float
    horizon: int | None
    html: bool
    idle_action: Any
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | None
    observation_noise: float | Sequence[float]
    overwrite: bool
    plot_format: Literal["png", "pdf", "svg"]
    progress: bool
    ray_address: str | None
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    save_video: bool
    scale: int | None
    step: int | None
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    workers: int | None


class SchellingKeywords(TypedDict, total=False):
    agents_fov: int | Sequence[int]
    allow_unknown_settings: bool
    allow_writes: bool
    batch_size: int | None
    config: Mapping[str, Any] | None
    cores: int | None
    deterministic: bool
    env: str | Callable[..., Any] | Literal[False] | None
    env_config: Mapping[str, Any] | None
    from_step: int | None
    horizon: int | None
    idle_action: Any
    import_args: str | None
    imports: Path | Sequence[str | Path]
    members: bool
    observation_noise: float | Sequence[float]
    overwrite: bool
    play_anyway: bool
    plot_format: Literal["png", "pdf", "svg"]
    policy_map: Mapping[str, Any] | None
    progress: bool
    python: str | Path | None
    ray_address: str | None
    reset_options: Mapping[str, Any] | None
    resume: bool
    run: str | None
    sample: bool
    save_dir: str | Path | None
    self_check: bool
    trial: str | None
    workers: int | None


class SweepKeywords(TypedDict, total=False):
    batch_size: int | None
    budget: int | None
    checkpoints: int | str | Sequence[int | str]
    cores: int | None
    deterministic: bool
    env_grid: Mapping[str, Any] | None
    fps: float
    from_step: int | None
    horizon: int | None
    idle_action: Any
    index: Literal["shapley", "banzhaf"]
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    overwrite: bool
    players: Sequence[str]
    plot_format: Literal["png", "pdf", "svg"]
    progress: bool
    ray_address: str | None
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    save_video: bool
    scale: int | None
    shapley: bool
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]
    workers: int | None


class CrossplayKeywords(LoadKeywords, SchellingKeywords, total=False):
    budget: int | None
    focal: Sequence[str]
    lower_is_better: Sequence[str]


class CallbackKeywords(TypedDict, total=False):
    agents_active: int | None
    agents_fov: int | Sequence[int]
    allow_unknown_settings: bool
    allow_writes: bool
    batch_size: int | None
    config: Mapping[str, Any] | None
    deterministic: bool
    env: str | Callable[..., Any] | Literal[False] | None
    env_config: Mapping[str, Any] | None
    fps: float
    frames: bool
    from_step: int | None
    horizon: int | None
    html: bool
    idle_action: Any
    import_args: str | None
    imports: Path | Sequence[str | Path]
    log_actions: bool
    lower_is_better: Sequence[str]
    maps: bool
    members: bool
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    play_anyway: bool
    plot_format: Literal["png", "pdf", "svg"]
    policy_map: Mapping[str, Any] | None
    port: int
    position: str | None
    record: bool
    reset_options: Mapping[str, Any] | None
    run: str | None
    sample: bool
    scale: int | None
    seed: int
    series: bool
    social_metrics: bool
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]


class RolloutKeywords(TypedDict, total=False):
    agents_active: int | None
    batch_size: int | None
    cores: int | None
    deterministic: bool
    fps: float
    frames: bool
    from_step: int | None
    horizon: int | None
    html: bool
    idle_action: Any
    log_actions: bool
    lower_is_better: Sequence[str]
    maps: bool
    metric: str | Callable[[EpisodeTotals], float | None] | None
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    overwrite: bool
    pick: Sequence[str]
    plot_format: Literal["png", "pdf", "svg"]
    port: int
    position: str | None
    progress: bool
    ray_address: str | None
    record: bool
    render: bool
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    save_video: bool
    scale: int | None
    series: bool
    social_metrics: bool
    steps: int | None
    style: Literal["pretty", "fast"]
    video_every: int
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]
    workers: int | None


class EvaluateKeywords(SchellingKeywords, total=False):
    each: bool
    env_grid: Mapping[str, Any] | None
    focal: Sequence[str]
    fps: float
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    missing_agents_behaviour: str | Callable[..., Any]
    save_video: bool
    scale: int | None
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]


class TrialSweepKeywords(SchellingKeywords, SweepKeywords, total=False):
    pass
