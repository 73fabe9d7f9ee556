"""The user's question, and its answer from the tables of totals and of steps."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from visualizer.analyses.expression import Expression
from visualizer.analyses.find import FindOptions
from visualizer.analyses.find.episodes import FirstInfos, find_episodes
from visualizer.analyses.find.files import Steps
from visualizer.analyses.find.moments import find_moments
from visualizer.episodes.data import EpisodeTotals
from visualizer.storage.output import Estimates
from visualizer.user_code.digest import digest_of

if TYPE_CHECKING:
    import pandas as pd


class Search:
    """Answers --where or --when.

    Attributes:
        expression: What is looked for.
    """

    def __init__(self, options: FindOptions) -> None:
        self._option = "where" if options.when is None else "when"
        self._given = getattr(options, self._option)
        self.expression = Expression(self._given, self._option)

    def settings(self) -> dict[str, Any]:
        """Return what run.json says of the question. A function is known by its code and values."""
        digest = {"condition_values": digest_of(self._given)} if callable(self._given) else {}
        return {self._option: self.expression.text, **digest}

    def in_tables(
        self, totals: "pd.DataFrame", steps: Steps, resets: Sequence[FirstInfos]
    ) -> Estimates:
        """Return the rows of found.csv and contrast.csv, and the entries for run.json."""
        if self._option == "when":
            return find_moments(self.expression, steps.pieces(), steps.action_names)
        return find_episodes(self.expression, totals, steps.pieces(), resets, steps.action_names)


def first_infos(totals: EpisodeTotals) -> FirstInfos:
    """Return the numeric infos of an episode's reset, by agent."""
    holders = (*totals.agents, totals.of_no_agent)
    return {each.agent: each.first_infos for each in holders if each.first_infos}


def shown_in(info: Mapping[str, Any]) -> list[int]:
    """Return the episodes that a search shows, from its entries for run.json."""
    return [*info["shown"], *([] if info["similar"] is None else [info["similar"]])]
