"""Film and record a few episodes that are chosen only after all have ended.

They are played again for that. Only an env that does not repeat itself is recorded as it plays.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.episodes.data import EpisodeData, EpisodeTotals
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import Capture
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import CaptureFor, Evaluation
from visualizer.storage.output import Output


class Trace(NamedTuple):
    """What shows whether an episode went the same way again."""

    fingerprint: int | None
    numbers: Sequence[float]  # These may differ by rounding.


class Candidates(Output):
    """Records, in scratch space, each episode that may be chosen and could not be played again."""

    def __init__(
        self,
        options: RolloutOptions,
        capture: CaptureFor,
        may_be_chosen: Callable[[EpisodeTotals], bool],
    ) -> None:
        """`capture` says what the videos and recordings need."""
        super().__init__(options)
        self._capture, self._may_be_chosen = capture, may_be_chosen

    @override
    def capture(self, episode: int) -> Capture | None:
        return self._capture(episode)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        if self._may_be_chosen(episode.totals):
            write_recording(self._path(episode.totals.episode), episode)

    def episode(self, number: int) -> EpisodeData:
        """Return a chosen episode."""
        if not self._path(number).exists():
            raise UserError(
                f"Episode {number} was picked, but the interrupted run did not keep it, and the "
                f"env does not repeat itself. Start again with {Flag('overwrite', True)}."
            )
        return read_recording(self._path(number))

    def _path(self, number: int) -> Path:
        return self.folder.scratch / f"candidate_{number}.npz"


def showing(
    played: Evaluation,
    chosen: Mapping[int, Trace],
    numbers_of: Callable[[EpisodeTotals], Sequence[float]],
    candidates: Candidates | None,
) -> Iterator[Evaluation]:
    """Yield the evaluations that hand the chosen episodes to the videos and recordings.

    They first share one batch. Since a batch decides how sums are rounded, any that then goes
    another way is played once more, in the batch that it came from.
    """
    again = replace(played, for_tables=False, only=list(chosen))
    if candidates:
        yield replace(again, kept=candidates.episode)
        return
    strayed: list[int] = []

    def note(totals: EpisodeTotals) -> None:
        if totals.fingerprint != chosen[totals.episode].fingerprint or not is_alike(totals):
            strayed.append(totals.episode)

    def is_alike(totals: EpisodeTotals) -> bool:
        pairs = zip(chosen[totals.episode].numbers, numbers_of(totals), strict=True)
        return all(math.isclose(a, b, rel_tol=1e-3) or math.isnan(a + b) for a, b in pairs)

    def check(totals: EpisodeTotals) -> None:
        if not is_alike(totals):
            raise UserError(
                f"Episode {totals.episode} was picked, but went another way when its seed was "
                "played again. The env has randomness that its seed does not set. Keep all "
                f"episodes with a plain rollout and {Flag('record', True)}."
            )

    yield replace(again, measure=note, regroups=True)
    if strayed:
        yield replace(again, measure=check, only=strayed)
