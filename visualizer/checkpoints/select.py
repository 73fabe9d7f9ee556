"""Which checkpoint `--checkpoint` means."""

from visualizer.checkpoints.locate import CheckpointPath, ResultDir
from visualizer.checkpoints.read import iteration_of
from visualizer.checkpoints.training_log import logged_returns
from visualizer.errors import UserError, listed


def select_checkpoint(result: ResultDir, wanted: int | str) -> CheckpointPath:
    """Return the checkpoint that a number, "last" or "best" means."""
    if wanted == "last":
        return result.checkpoints[-1]
    if wanted == "best":
        returns = logged_returns(result.checkpoints[0].trial)
        pairs = zip(iterations(result), result.checkpoints, strict=True)
        scored = [
            (returns[i], checkpoint) for i, checkpoint in pairs if i is not None and i in returns
        ]
        if not scored:
            raise UserError(
                f"--checkpoint best needs the returns in progress.csv or result.json, and "
                f"{result.path} has none for its checkpoints. Give a number: "
                f"{listed([each.number for each in result.checkpoints])}."
            )
        return max(reversed(scored), key=lambda pair: pair[0])[1]
    if not str(wanted).isdecimal():
        raise UserError(f"The checkpoint {wanted!r} is not a number, `last` or `best`.")
    return result.numbered(int(wanted))


def iterations(result: ResultDir) -> list[int | None]:
    """Return each checkpoint's iteration. A damaged one has none, and does not hide the others."""
    found: list[int | None] = []
    for checkpoint in result.checkpoints:
        try:
            found.append(iteration_of(checkpoint))
        except UserError:
            found.append(None)
    return found
