from typing import Annotated

from cyclopts import Parameter

from visualizer.cli.options import (
    ATTRIBUTION,
    LOADING,
    LoadOptions,
    PlayOptions,
    QuestionOptions,
    Resume,
    SaveOptions,
)
from visualizer.cli.terminal import show


def sweep(
    result: str,
    /,
    *,
    checkpoints: Annotated[
        str, Parameter(group=LOADING, help="Only these, as in 1000,4000.", show_default=False)
    ] = "",
    shapley: Annotated[
        bool, Parameter(group=ATTRIBUTION, help="Also each agent's contribution.")
    ] = False,
    question: QuestionOptions = QuestionOptions(),
    play: PlayOptions = PlayOptions(),
    loading: LoadOptions = LoadOptions(),
    save: SaveOptions = SaveOptions(),
    resume: Resume = False,
) -> None:
    """The same measures over the checkpoints of a run."""
    from visualizer.api.results import SweepResult
    from visualizer.core import UserError
    from visualizer.work.sweeps import Sweep

    try:
        numbers = [int(part) for part in checkpoints.replace(",", " ").split()]
    except ValueError as error:
        raise UserError(
            f"--checkpoints {checkpoints} is not a list of numbers. Write it as in 1000,4000."
        ) from error
    if question != QuestionOptions() and not shapley:
        raise UserError("--index, --metric, --budget and --players need --shapley. Add it.")
    settings, asked = play.play(), question.question() if shapley else None
    setup = loading.load(result, numbers[0] if numbers else None)
    folder = Sweep(setup, settings, numbers, asked).run(save.destination(resume=resume))
    show(SweepResult(folder)._summaries(), folder)
