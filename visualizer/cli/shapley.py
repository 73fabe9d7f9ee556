from typing import Annotated

from cyclopts import Parameter

from visualizer.cli.options import (
    PLAY,
    Checkpoint,
    LoadOptions,
    PlayOptions,
    QuestionOptions,
    Resume,
    SaveOptions,
    one_checkpoint,
)
from visualizer.cli.terminal import show


def shapley(
    result: str | None = None,
    number: Annotated[str | None, Parameter(show=False)] = None,
    /,
    *,
    checkpoint: Checkpoint = None,
    random: Annotated[
        bool, Parameter(group=PLAY, help="Let members play at random in --env, with no RESULT.")
    ] = False,
    question: QuestionOptions = QuestionOptions(),
    play: PlayOptions = PlayOptions(),
    loading: LoadOptions = LoadOptions(),
    save: SaveOptions = SaveOptions(),
    resume: Resume = False,
) -> None:
    """Each agent's contribution."""
    from visualizer.api.results import ShapleyResult
    from visualizer.work.attribution import Attribution

    settings = play.play(), question.question()
    setup = loading.load(result, one_checkpoint(number, checkpoint), random=random)
    folder = Attribution(setup, *settings).run(save.destination(resume=resume))
    show(ShapleyResult(folder)._summaries(), folder)
