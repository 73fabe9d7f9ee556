"""The result of a search."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.command_lines import explaining
from visualizer.analyses.find.episodes import split_text
from visualizer.analyses.find.moments import STEPS_BEFORE
from visualizer.analyses.find.scenes import scenes_of
from visualizer.analyses.result import Result, stored_table
from visualizer.episodes.data import EpisodeData
from visualizer.errors import Flag, listed
from visualizer.render.numbers import short
from visualizer.render.summary import Summary, count_episodes, how_played
from visualizer.stats.contrasts import share_interval
from visualizer.stats.differences import ALPHA
from visualizer.storage.steps_file import STEPS_FILE, read_steps
from visualizer.storage.tables import in_order

_MOST_ROWS, _MOST_SEEDS, _FEW, _MOST_TOLD = 8, 30, 8, 3


class FindResult(Result):
    """What a search has found. A notebook shows the answer, the tables and the player."""

    prints_findings = True

    found = stored_table("found", "a row for each episode that was found, or for each moment.")
    contrast = stored_table("contrast", "what sets those apart, with the clearest first.")
    totals = stored_table("totals", "a row for each episode, with its social metrics and KPIs.")

    @cached_property
    def steps(self) -> pd.DataFrame:
        """The table in steps.parquet: a row for each episode, step and agent."""
        self._check_not_replaced()
        return pd.concat(read_steps(self.folder / STEPS_FILE), ignore_index=True)

    @property
    def _is_of_moments(self) -> bool:
        return self.info["settings"].get("when") is not None

    @override
    def _in_order(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        return in_order(table, p_value=None, episode=None, step=None)

    @override
    def _summaries(self) -> list[Summary]:
        if self._is_of_moments:
            return [*_moment_summaries(self.found, self.info), *_before_summary(self.contrast)]
        return list(_contrast_summaries(self.contrast, self.info))

    @override
    def _findings(self) -> list[str]:
        parts = _of_moments if self._is_of_moments else _of_episodes
        found = list(parts(self.found, self.contrast, self.info))
        count, shown = self.found["episode"].nunique(), len(self.info["shown"])
        if self.info.get("is_picked"):
            found.append("These recordings were picked, so their share says nothing of others.")
        if "replay.html" in self.info["files"]:
            some = f"{shown} of these episodes" if shown < count else "them"
            more = f" To see others, pass their seeds in {Flag('seeds')}." if shown < count else ""
            found.append(f"replay.html shows {some}.{more}")
        return found

    @override
    def _scenes(self) -> list[list[EpisodeData]]:
        return scenes_of(self.folder, self.found, self.info) if self.info["complete"] else []


def _share(count: int, info: Mapping[str, Any]) -> str:
    """Write how many of all episodes these are, with the interval of their share."""
    total = len(info["seeds"])
    share, low, high = (
        f"{100 * each:.2g}%" if each < 0.1 else f"{each:.0%}"
        for each in share_interval(count, total)
    )
    if total > 1 and info.get("repeated_episodes", 0) >= total - 1:
        return f"{count} of {count_episodes(total)}, which are all the same episode"
    if not count:
        return f"none of {count_episodes(total)}, so its rate is below {high} (at 95%)"
    return f"{count} of {count_episodes(total)} ({share}; 95%: {low} to {high})"


def _of_episodes(
    found: pd.DataFrame, contrast: pd.DataFrame, info: Mapping[str, Any]
) -> Iterator[str]:
    count, others = len(found), len(info["seeds"]) - len(found)
    yield f"`{info['settings']['where']}` holds in {_share(count, info)}."
    if not (count and others):
        yield from ["No other episode is left to compare them with."] if count else ()
        return
    more = f", and {count - _MOST_SEEDS} more" if count > _MOST_SEEDS else ""
    yield f"Seeds: {','.join(map(str, found['seed'][:_MOST_SEEDS]))}{more}."
    for at, lead in (
        ("start", "At the start, which may be a cause"),
        ("during", "During play, which may be an effect"),
    ):
        parts = [split_text(each, count, others) for each in info["splits"] if each["at"] == at]
        if parts:
            yield f"{lead}: {'; '.join(parts)}."
        elif info["splits"]:
            yield f"{lead}: nothing clearly sets them apart."
    if not info["splits"]:
        yield _nothing_clear(min(count, others), len(contrast))


def _nothing_clear(episodes: int, features: int) -> str:
    if episodes < _FEW:
        return f"That is too few to tell what sets them apart. Play more {Flag('episodes')}."
    return f"None of {features} features clearly sets them apart."


def _of_moments(
    found: pd.DataFrame, contrast: pd.DataFrame, info: Mapping[str, Any]
) -> Iterator[str]:
    text, episodes = info["settings"]["when"], found["episode"].nunique()
    if found.empty:
        yield f"`{text}` happens in {_share(0, info)}."
        return
    times = "once" if len(found) == 1 else f"{len(found):,} times"
    yield f"`{text}` happens {times}, in {_share(episodes, info)}."
    early, late = found["step"].quantile([0.25, 0.75], interpolation="nearest")
    steps = f"at step {early}" if early == late else f"between steps {early} and {late}"
    length = short(found["length"].median())
    yield f"At least half of those begin {steps}. The median length in steps is {length}."
    if info["places"]:
        yield _commonest(info["places"])
    clear = contrast[contrast["p_value"] <= ALPHA]
    # What there is more of tells more about a cause than what is missing.
    clear = clear.iloc[(clear["found"] < clear["others"]).argsort(kind="stable")[:_MOST_TOLD]]
    parts = [
        f"{name} ({short(found)} against {short(others)})"
        for name, _, found, others, _ in clear.to_numpy()
    ]
    if parts:
        yield f"The steps that lead up to it differ from others in {listed(parts)}."
    else:
        yield _nothing_clear(episodes, len(contrast)).replace(
            "them apart", "the steps before it apart"
        )
    first = found.iloc[0]
    if command := explaining(info, int(first["seed"]), first["agent"], int(first["step"])):
        yield f"To try other actions at the first: {command}"


def _commonest(places: Sequence[list[float]]) -> str:
    """Say where most moments begin. Each place has x, y and their number, the largest first."""
    most = places[0][2]
    tied = [f"x = {short(x)}, y = {short(y)}" for x, y, count in sorted(places) if count == most]
    if len(tied) == 1:
        return f"The commonest place is {tied[0]}, with {most:.0f} of them."
    if most == 1 or len(tied) > _MOST_TOLD:
        return f"No place stands out: {len(tied):,} places have {most:.0f} of them each."
    return f"The commonest places have {most:.0f} of them each: {'; '.join(tied)}."


def _contrast_summaries(contrast: pd.DataFrame, info: Mapping[str, Any]) -> Iterator[Summary]:
    note = f"Means. The p-values are corrected for all {len(contrast)} features in contrast.csv."
    if restating := info.get("restating"):
        note += f" Left out, since each could stand for the condition: {listed(restating, 8)}."
    for at, title in (
        ("start", "What was true at the start"),
        ("during", "What happened during play"),
    ):
        if rows := _clear_rows(contrast[contrast["at"] == at]):
            yield Summary(
                title + how_played(info),
                ("feature", "found", "others", "p"),
                rows,
                1,
                note,
                _MOST_ROWS,
            )
            note = ""
    if note and restating:
        yield Summary("What sets them apart", (), [], note=note)


def _before_summary(contrast: pd.DataFrame) -> list[Summary]:
    note = (
        f"Means over an agent's last {STEPS_BEFORE} actions up to the onset, against the other "
        f"steps of the same episodes. The p-values are corrected for all {len(contrast)} features."
    )
    header, rows = ("feature", "before", "others", "p"), _clear_rows(contrast)
    return (
        [Summary("What the agents saw and did before", header, rows, 1, note, _MOST_ROWS)]
        if rows
        else []
    )


def _clear_rows(contrast: pd.DataFrame) -> list[list[str]]:
    return [
        [name, short(found), short(others), "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"]
        for name, _, found, others, p_value in contrast[contrast["p_value"] <= ALPHA].to_numpy()
    ]


def _moment_summaries(found: pd.DataFrame, info: Mapping[str, Any]) -> list[Summary]:
    rows = [
        [
            str(agent),
            str(len(own)),
            str(own["episode"].nunique()),
            short(own["step"].median()),
            short(own["length"].median()),
        ]
        for agent, own in sorted(found.groupby("agent"), key=lambda each: -len(each[1]))
    ]
    header = ("agent", "moments", "episodes", "median step", "median length")
    return (
        [Summary(f"To whom it happens{how_played(info)}", header, rows, most_rows=12)]
        if rows
        else []
    )
