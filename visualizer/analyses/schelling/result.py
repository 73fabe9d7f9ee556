"""The result of a Schelling diagram."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.result import PlottedResult, stored_table
from visualizer.render.numbers import interval, short
from visualizer.render.summary import Summary, count_episodes, how_played, short_labels
from visualizer.storage.tables import in_order

_CONDITIONS = {
    "cooperation_beats_defection": "all cooperating pays more than all defecting",
    "cooperation_beats_being_exploited": "all cooperating pays more than cooperating alone",
    "fear": "fear: defecting pays more when all others defect",
    "greed": "greed: defecting pays more when all others cooperate",
}


class SchellingResult(PlottedResult):
    """What cooperating and defecting pay. In a notebook it shows as tables and the diagram."""

    table = stored_table("schelling", "a row for each role and number of others who cooperate.")

    @property
    def verdict(self) -> dict[str, Any]:
        """Whether the game is a social dilemma, and which conditions for that hold.

        The keys include `dilemma`, and `fear` and `greed` for its two possible causes. Each
        value is True, False, or None if the intervals leave it open.
        """
        # Reading the table refuses a run that is incomplete or was replaced.
        self._table("schelling.csv")
        return dict(self.info["verdict"])

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        return in_order(table, others_cooperating=None, role=None)

    @override
    def _summaries(self) -> list[Summary]:
        return schelling_summaries(self.table, self.info)

    @override
    def _findings(self) -> list[str]:
        return [f"{verdict_text(self.verdict)}."]


def verdict_text(verdict: Mapping[str, bool | None]) -> str:
    """Say whether the payoffs make a social dilemma."""
    if verdict["dilemma"] is None:
        return "Too few episodes to tell if this is a social dilemma"
    motives = " and ".join(name for name in ("fear", "greed") if verdict[name])
    return f"A social dilemma, by {motives}" if verdict["dilemma"] else "Not a social dilemma"


def schelling_summaries(table: pd.DataFrame, info: Mapping[str, Any]) -> list[Summary]:
    """Return the table of each role's payoffs, and that of the conditions for a dilemma."""
    rows = [
        [
            str(count),
            *(
                text
                for _, e in own.iterrows()
                for text in (short(e["value"]), interval(e["ci_low"], e["ci_high"]))
            ),
        ]
        for count, own in table.groupby("others_cooperating")
    ]
    cooperators, defectors = short_labels(info).values()
    note = (
        f"{cooperators} cooperates and {defectors} defects. {count_episodes(len(info['seeds']))} "
        f"for each seating{how_played(info)}."
    )
    header = ("others cooperating", "cooperator", "95% interval", "defector", "95% interval")
    words, verdict = {True: "yes", False: "no", None: "unclear"}, info["verdict"]
    conditions = [[text, words[verdict[name]]] for name, text in _CONDITIONS.items()]
    return [
        Summary("An agent's mean return", header, rows, note=note),
        Summary(verdict_text(verdict), ("", ""), conditions, text_columns=2),
    ]
