"""An explanation shows what a policy attends to, or what another action would have earned."""

from dataclasses import dataclass

from visualizer.analyses.command import ESTIMATE, Command
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import option
from visualizer.options.playing import AnalysisOptions, MeasuringOptions, VideoOptions


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(MeasuringOptions, VideoOptions, AnalysisOptions, group="Explanation"):
    """The options of an explanation."""

    agent: str | None = option(None, "Explain only this agent.", accepts=str | int | None)
    step: int | None = option(
        None, "Try each action at this step of the first episode, and play on.", least=0
    )
    html: bool = option(
        False,
        "Write the player, with what the policy attends to, or with the best other action.",
        group="Files",
        setting="outputs.html",
    )

    @property
    def shows_episode(self) -> bool:
        """Whether the first episode is shown, in the player or in a video."""
        return self.html or self.save_video

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.agent is not None:
            object.__setattr__(self, "agent", str(self.agent))
        if self.seeds and self.step is not None:
            raise UserError(
                f"{Flag('step')} asks about one episode. Give its {Flag('seed')}, and drop "
                f"{Flag('seeds')}."
            )
        if self.metric and self.step is None:
            raise UserError(
                f"{Flag('metric')} says how the outcome of an action is measured. Add "
                f"{Flag('step')}, or drop {Flag('metric')}."
            )


COMMAND = Command(
    package=__name__,
    help="Show what a policy attends to, or what other actions would have earned at one step.",
    options=ExplainOptions,
    without=("from_step", "missing_agents_behaviour", "video_every"),
    tables={
        "what_if": ("agent", "action", *ESTIMATE, "taken"),
        "more_metrics": ("metric", "action", *ESTIMATE),
    },
    charts={"what_if": ("what_if",)},
)
