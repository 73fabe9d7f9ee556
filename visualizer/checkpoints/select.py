"""Which checkpoint `--checkpoint` means."""

from contextlib import suppress

from visualizer.checkpoints.locate import CheckpointPath, ResultDir
from visualizer.checkpoints.logged_return import logged_return
from visualizer.checkpoints.read import iteration_of, read_checkpoint
from visualizer.checkpoints.training_log import logged_returns
from visualizer.errors import UserError, listed


def select_checkpoint(result: ResultDir, wanted: int | str) -> CheckpointPath:
    """Return the checkpoint that a number, "last" or "best" means."""
    if wanted == "last":
        return result.checkpoints[-1]
    if wanted == "best":
        pairs = zip(checkpoint_returns(result), result.checkpoints, strict=True)
        scored = [(value, checkpoint) for value, checkpoint in pairs if value is not None]
        if not scored:
            raise UserError(
                f"--checkpoint best needs logged returns, and "
                f"{result.path} has none for its checkpoints. Give a number: "
                f"{listed([each.number for each in result.checkpoints])}."
            )
        return max(reversed(scored), key=lambda pair: pair[0])[1]
    if not str(wanted).isdecimal():
        raise UserError(f"The checkpoint {wanted!r} is not a number, `last` or `best`.")
    return result.numbered(int(wanted))


def checkpoint_returns(result: ResultDir) -> list[float | None]:
    """Return the mean return that training logged for each checkpoint, where there is one."""
    in_log = logged_returns(result.checkpoints[0].trial)
    returns = [in_log.get(iteration or -1) for iteration in iterations(result)]
    for index, location in enumerate(result.checkpoints):
        with suppress(UserError):  # a damaged checkpoint
            if returns[index] is None and (own := logged_return(read_checkpoint(location))):
                returns[index] = own.mean
    return returns


def iterations(result: ResultDir) -> list[int | None]:
    """Return each checkpoint's iteration. A damaged one has none, and does not hide the others."""
    found: list[int | None] = []
    for checkpoint in result.checkpoints:
        try:
            found.append(iteration_of(checkpoint))
        except UserError:
            found.append(None)
    return found
