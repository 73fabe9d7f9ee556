from dataclasses import dataclass, field, replace
from typing import Annotated

from cyclopts import Parameter

from visualizer.cli.older import OlderOptions
from visualizer.cli.options import (
    FILES,
    PLAY,
    VIDEO,
    Checkpoint,
    LoadOptions,
    PlayOptions,
    Resume,
    SaveOptions,
    VideoOptions,
    one_checkpoint,
)
from visualizer.cli.terminal import show


@Parameter(name="*", group=FILES)
@dataclass(kw_only=True)
class RolloutOptions:
    steps: Annotated[int | None, Parameter(group=PLAY)] = None
    """Stop after this many steps in all."""
    random: Annotated[bool, Parameter(group=PLAY)] = False
    """Play at random in --env, with no RESULT."""
    without: Annotated[list[str], Parameter(group=PLAY, show_default=False)] = field(
        default_factory=list
    )
    """Replace the agents that match this glob by stand-ins. Repeatable."""
    agents_active: Annotated[int | None, Parameter(group=PLAY)] = None
    """Replace the agents after the first K by stand-ins."""
    render: Annotated[bool, Parameter(group=VIDEO)] = False
    """Show play in a window."""
    social_metrics: bool = False
    """Write rewards.csv and plots."""
    log_actions: bool = False
    """Write actions.csv."""
    record: bool = False
    """Write a recording of each episode, for `replay`."""
    html: bool = False
    """Write the player, replay.html."""


def rollout(
    result: Annotated[str | None, Parameter(show=False)] = None,
    number: Annotated[str | None, Parameter(show=False)] = None,
    /,
    *,
    checkpoint: Checkpoint = None,
    play: PlayOptions = PlayOptions(),
    options: RolloutOptions = RolloutOptions(),
    loading: LoadOptions = LoadOptions(),
    save: SaveOptions = SaveOptions(),
    resume: Resume = False,
    video: VideoOptions = VideoOptions(),
    older: OlderOptions = OlderOptions(),
) -> None:
    from visualizer.api.results import RolloutResult, ShapleyResult
    from visualizer.legacy import sample_pairs
    from visualizer.outputs.style import VideoStyle
    from visualizer.work.attribution import Attribution, Question
    from visualizer.work.rollouts import Rollout
    from visualizer.work.writer import Outputs

    older.check(social_metrics=options.social_metrics, resume=resume)
    # To `rllib rollout`, 0 meant "no limit" for one of the two.
    steps = options.steps or (None if play.episodes else options.steps)
    settings = replace(play, episodes=play.episodes or (None if steps else play.episodes)).play()
    outputs = Outputs(
        video=video.save_video,
        video_every=video.video_every,
        style=video.over(VideoStyle()),
        render=options.render and not older.no_render,
        rewards=options.social_metrics,
        actions=options.log_actions,
        record=options.record,
        html=options.html,
    )
    setup = loading.load(result, one_checkpoint(number, checkpoint), random=options.random)
    destination = save.destination(resume=resume)
    if older.shapley_m:
        attribution = Attribution(
            setup, replace(settings, episodes=older.shapley_m), Question(older.index)
        )
        folder = sample_pairs(attribution, *older.place(destination, has_table=True))
        show(ShapleyResult(folder)._summaries(), folder)
    else:
        work = Rollout(setup, settings, outputs, steps, options.without, options.agents_active)
        folder = older.play(work, destination)
        show(RolloutResult(folder)._summaries(), folder)
