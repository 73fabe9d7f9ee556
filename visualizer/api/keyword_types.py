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
    metric: str | None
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
    kpis: Mapping[str, Any] | None
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    overwrite: bool
    players: Sequence[str]
    plot_format: Literal["png", "pdf", "svg"]
    progress: bool
    ray_address: str | None
    read: str | Sequence[str]
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    seeds: Sequence[int]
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
    kpis: Mapping[str, Any] | None
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    observation_noise: float | Sequence[float]
    overwrite: bool
    plot_format: Literal["png", "pdf", "svg"]
    progress: bool
    ray_address: str | None
    read: str | Sequence[str]
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    save_video: bool
    scale: int | None
    seeds: Sequence[int]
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
    read: str | Sequence[str]
    reset_options: Mapping[str, Any] | None
    resume: bool
    run: str | None
    sample: bool
    save_dir: str | Path | None
    seeds: Sequence[int]
    self_check: bool
    trial: str | None
    workers: int | None


class FindKeywords(TypedDict, total=False):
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
    kpis: Mapping[str, Any] | None
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    overwrite: bool
    plot_format: Literal["png", "pdf", "svg"]
    position: str | None
    progress: bool
    ray_address: str | None
    read: str | Sequence[str]
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    save_video: bool
    scale: int | None
    seeds: Sequence[int]
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    when: str | Callable[..., Any] | None
    where: str | Callable[..., Any] | None
    without: Sequence[str]
    workers: int | None


class SweepKeywords(ShapleyKeywords, total=False):
    checkpoints: int | str | Sequence[int | str]
    env_grid: Mapping[str, Any] | None
    fps: float
    save_video: bool
    scale: int | None
    shapley: bool
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]


class CheckKeywords(TypedDict, total=False):
    agents_fov: int | Sequence[int]
    allow_unknown_settings: bool
    allow_writes: bool
    batch_size: int | None
    config: Mapping[str, Any] | None
    cores: int | None
    deterministic: bool
    env: str | Callable[..., Any] | Literal[False] | None
    env_config: Mapping[str, Any] | None
    fps: float
    horizon: int | None
    import_args: str | None
    imports: Path | Sequence[str | Path]
    kpis: Mapping[str, Any] | None
    lower_is_better: Sequence[str]
    members: bool
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    not_worse_than: str | None
    observation_noise: float | Sequence[float]
    overwrite: bool
    play_anyway: bool
    plot_format: Literal["png", "pdf", "svg"]
    policy_map: Mapping[str, Any] | None
    progress: bool
    python: str | Path | None
    ray_address: str | None
    read: str | Sequence[str]
    require: str | Callable[..., Any] | Sequence[Any]
    reset_options: Mapping[str, Any] | None
    run: str | None
    sample: bool
    save_dir: str | Path | None
    scale: int | None
    self_check: bool
    style: Literal["pretty", "fast"]
    trial: str | None
    watch: bool
    workers: int | None


class CrossplayKeywords(SchellingKeywords, total=False):
    budget: int | None
    focal: Sequence[str]
    kpis: Mapping[str, Any] | None
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None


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
    kpis: Mapping[str, Any] | None
    log_actions: bool
    lower_is_better: Sequence[str]
    maps: bool
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    overwrite: bool
    pick: Sequence[str]
    plot_format: Literal["png", "pdf", "svg"]
    port: int
    position: str | None
    progress: bool
    ray_address: str | None
    read: str | Sequence[str]
    record: bool
    render: bool
    reset_options: Mapping[str, Any] | None
    resume: bool
    sample: bool
    save_dir: str | Path | None
    save_video: bool
    scale: int | None
    seeds: Sequence[int]
    series: bool
    social_metrics: bool
    steps: int | None
    style: Literal["pretty", "fast"]
    video_every: int
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]
    workers: int | None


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
    kpis: Mapping[str, Any] | None
    log_actions: bool
    lower_is_better: Sequence[str]
    maps: bool
    members: bool
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    missing_agents_behaviour: str | Callable[..., Any]
    observation_noise: float | Sequence[float]
    play_anyway: bool
    plot_format: Literal["png", "pdf", "svg"]
    policy_map: Mapping[str, Any] | None
    port: int
    position: str | None
    read: str | Sequence[str]
    record: bool
    reset_options: Mapping[str, Any] | None
    run: str | None
    sample: bool
    scale: int | None
    seed: int
    seeds: Sequence[int]
    series: bool
    social_metrics: bool
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]


class EvaluateKeywords(SchellingKeywords, total=False):
    each: bool
    env_grid: Mapping[str, Any] | None
    focal: Sequence[str]
    fps: float
    kpis: Mapping[str, Any] | None
    lower_is_better: Sequence[str]
    metric: str | Callable[[EpisodeTotals], float | None] | Sequence[Any] | None
    missing_agents_behaviour: str | Callable[..., Any]
    not_worse_than: str | None
    require: str | Callable[..., Any] | Sequence[Any]
    save_video: bool
    scale: int | None
    style: Literal["pretty", "fast"]
    video_format: Literal["mp4", "gif"]
    video_length: int | None
    without: Sequence[str]


class TrialSweepKeywords(SchellingKeywords, SweepKeywords, total=False):
    pass
