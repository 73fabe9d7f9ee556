"""Check a run and write its page, once or as training goes on."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from visualizer.analyses.check import COMMAND, CheckOptions
from visualizer.analyses.check.analysis import CheckAnalysis, Memory
from visualizer.analyses.check.result import CheckResult
from visualizer.analyses.running import run_analysis
from visualizer.api import keyword_types as types
from visualizer.api.commands import as_list, run_command
from visualizer.api.keywords import takes
from visualizer.api.reporting import report
from visualizer.errors import DamagedFile, Flag, UserError, listed
from visualizer.loading.trials import digest_at
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import NewFolderIn
from visualizer.rllib.checkpoints.locate import CheckpointPath, find_trials
from visualizer.rllib.checkpoints.select import selected_trials
from visualizer.storage.save_dir import make_folder

POLL_SECONDS = 5.0


@takes(LoadOptions, COMMAND.options, without=COMMAND.without)
def check(
    result: Any,
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.CheckKeywords]",
) -> CheckResult:
    """Say what a run has learnt and what is wrong with it, and write report.html.

    Args:
        result: A `Run`, a function, an experiment, a reference such as "result_dir@120", or a list
            of those.
    """
    found = checks(as_list(result), {"episodes": episodes, "seed": seed, **keywords})
    latest = next(found)
    with suppress(KeyboardInterrupt):  # That is how a watch ends.
        for latest in found:  # noqa: B007
            pass
    return latest


def checks(operands: Sequence[Any], keywords: Mapping[str, Any]) -> Iterator[CheckResult]:
    """Yield the one check, or with `watch` another whenever a trial has a new checkpoint."""
    options, memory = CheckOptions(**CheckOptions.among(keywords)), Memory()

    def once(given: Sequence[Any], **changes: Any) -> CheckResult:
        def perform(_: object, field: Any, own: CheckOptions) -> CheckResult:
            return CheckResult(*run_analysis(CheckAnalysis(field, own, memory)))

        result: CheckResult = run_command(COMMAND, given, {**keywords, **changes}, perform)
        report(
            result.folder, title=f"Check of {', '.join(result.info['checked_at'])}", overwrite=True
        )
        return result

    if not options.watch:
        yield once(operands)
        return
    follower = _Follower(operands, LoadOptions(trial=keywords.get("trial")))
    changes: dict[str, Any] = {
        "trial": None,
        "save_dir": make_folder(options.save_dir or NewFolderIn()),
    }
    for latest in follower.news():
        try:
            yield once([each.reference for each in latest], **changes)
        except (UserError, OSError) as error:
            follower.pass_over(latest, error)
        else:
            changes["overwrite"] = True


class _Saved(NamedTuple):
    """A checkpoint as it was seen."""

    reference: str
    location: CheckpointPath
    digest: str | None


class _Follower:
    """Follows some folders. A checkpoint counts once it is the same as at the last look."""

    def __init__(self, folders: Sequence[Any], options: LoadOptions) -> None:
        for each in folders:
            if not (isinstance(each, str | Path) and Path(each).expanduser().is_dir()):
                raise UserError(
                    f"{Flag('watch', True)} follows the folder of a run or an experiment, and "
                    f"{each!r:.80} is none. Give that folder, without @CHECKPOINT."
                )
        self._folders, self._options = folders, options
        self._checked: set[_Saved] = set()
        self._damaged: set[_Saved] = set()

    def news(self) -> Iterator[list[_Saved]]:
        """Yield each trial's latest checkpoint, whenever one of those is new."""
        before: set[_Saved] = set()
        while True:
            trials = list(self._look())
            latest = [e for own in trials for e in [each for each in own if each in before][-1:]]
            if not self._checked.issuperset(latest):
                self._checked.update(latest)
                yield latest
            seen = {each for own in trials for each in own}
            time.sleep(POLL_SECONDS if seen <= before else POLL_SECONDS / 5)
            before = seen

    def pass_over(self, latest: Sequence[_Saved], error: Exception) -> None:
        """Leave out the checkpoints that have caused an error, or raise it if none has."""
        named = " ".join(str(e) for e in (error, error.__cause__) if isinstance(e, DamagedFile))
        lost = [
            each
            for each in latest
            if digest_at(each.location) != each.digest or str(each.location.path) in named
        ]
        if not lost:
            raise error
        self._damaged.update(lost)
        self._checked.difference_update(each for each in latest if len(lost) < len(latest))
        names = listed([each.reference for each in lost])
        warnings.warn(f"{names} is passed over, since it is not whole or is gone.", stacklevel=2)

    def _look(self) -> Iterator[list[_Saved]]:
        """Yield those of each trial's last two checkpoints that can be read."""
        for folder in self._folders:
            with suppress(UserError):  # Training may not have saved any yet.
                for trial in selected_trials(find_trials(folder), self._options):
                    place = Path(folder, trial.name).as_posix()
                    numbered = [each for each in trial.checkpoints if each.number is not None]
                    seen = (_Saved(f"{place}@{e.number}", e, digest_at(e)) for e in numbered[-2:])
                    yield [each for each in seen if each.digest and each not in self._damaged]
