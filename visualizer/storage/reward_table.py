"""Read a per-step reward table, ours or the older headerless one, as people save them."""

import csv
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice
from pathlib import Path

from visualizer.episodes.data import AgentTotals, EpisodeTotals
from visualizer.errors import UserError
from visualizer.storage.tables import CUT_SHORT, from_text
from visualizer.system.text_table import TextTable

MAX_STEP = 10**8
_LAYOUTS = (
    "It needs rows of episode, step and one reward per agent, or of episode, step, agent, reward."
)
# 1.234 may mean 1234, or a little more than 1.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_SPACES = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")


@dataclass(frozen=True)
class Layout:
    """Which column holds what."""

    episode: int
    step: int
    agent: int | None  # None where each agent has a column
    rewards: dict[int, str]  # column -> agent
    names: Sequence[str] = ()  # of all columns, if a header gives them
    cut_short: int | None = None


@dataclass
class _Episode:
    agents: dict[str, AgentTotals] = field(default_factory=dict)
    seen: dict[str, bytearray] = field(default_factory=dict)  # by agent, a flag for each step
    is_cut: bool = False


def read_reward_table(path: Path) -> list[EpisodeTotals]:
    """Return the totals of each episode in a table. An ambiguous value is refused with its line."""
    try:
        return _Reader(path).read()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. {_LAYOUTS}") from error
    except (csv.Error, UnicodeError) as error:
        raise UserError(f"{path} is not a CSV file ({error}). Save it as CSV in UTF-8.") from error


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.line = path, 0
        self.empty_end = 0  # how many empty cells that line ends in
        self.table = TextTable(path, lambda rows: sum(map(_is_data, islice(_filled(rows), 100))))
        self.delimiter = self.table.delimiter
        self.episodes: dict[int, _Episode] = {}
        self.marks: set[str] = set()  # decimal marks that cannot be thousands separators
        # by mark, the first number in which it could be either
        self.doubtful: dict[str, tuple[int, str]] = {}
        # the spellings of each id, with the line where each first appears
        self.spellings: dict[str, dict[str, int]] = {}
        self.empty_ends: set[int] = set()  # how many empty cells the rows of data end in
        self.rows_added = 0
        # the episode, step and agent of the first row
        self.first: tuple[int, int, str] | None = None

    def read(self) -> list[EpisodeTotals]:
        layout, header, width = None, None, 0
        for row in self._rows():
            if layout is None and not _is_data(row):
                header = row if len(row) >= 3 else header  # A shorter row is a title.
                continue
            values = len(row) - _margin(row)
            if layout is None:
                layout, width = self._layout(header, row), values
            if not _is_data(row):
                appended = "Are two runs appended into one file? Split them"
                fix = appended if row == header else "Remove it"
                raise self._fault(f"is not a row of data: {self.delimiter.join(row)[:60]!r}. {fix}")
            if layout.agent is not None and layout.names and len(row) <= len(layout.names):
                values = width  # Only the named columns count, and others may be left empty.
            if values != width:
                cause = "Is a cell empty or missing, or is the file cut short? Mend it"
                if row[:2] == ["0", "0"] and self.rows_added > 1:
                    cause = "Are two runs appended into one file? Split them"
                raise self._fault(f"has {values} values where the first row has {width}. {cause}")
            self._check_filled(layout, row)
            self._add(layout, row)
            self.empty_ends.add(self.empty_end)
        if layout is None:
            raise UserError(f"{self.path} has no rows of rewards. {_LAYOUTS}")
        self._check_marks()
        self._check_spellings()
        if layout.agent is None and not layout.names and min(self.empty_ends):
            warnings.warn(
                f"Every row of {self.path} ends in an empty cell, so it is read as having "
                f"{len(layout.rewards)} agents. If that column is one more agent, fill it with 0.",
                stacklevel=2,
            )
        return [
            self._totals(number, self.episodes[number], layout) for number in sorted(self.episodes)
        ]

    def _rows(self) -> Iterator[list[str]]:
        for self.line, raw in self.table.numbered_rows(skipinitialspace=True):  # noqa: B020
            for row in _filled([raw]):
                self.empty_end = len(raw) - len(row)
                yield row

    def _layout(self, header: Sequence[str] | None, row: Sequence[str]) -> Layout:
        names = [name.lower() for name in header or ()]
        if "episode" in names and "step" in names and header:
            episode, step = names.index("episode"), names.index("step")
            if len(names) < len(row):
                raise self._fault(
                    f"has {len(row)} values under a header of {len(names)}. Make them agree"
                )
            if "agent" in names and "reward" in names:
                mark = names.index(CUT_SHORT) if CUT_SHORT in names else None
                rewards = {names.index("reward"): ""}
                return Layout(episode, step, names.index("agent"), rewards, header, mark)
            if "agent" in names:
                raise self._fault(f"has no reward column. {_LAYOUTS[:-1]}")
            agents = {i: name for i, name in enumerate(header) if name and i not in (episode, step)}
            return Layout(episode, step, None, agents, header)
        if "episode" in names or ("step" in names and (len(row) < 4 or names[0] == "step")):
            missing = "step" if "episode" in names else "episode"
            raise self._fault(f"has no {missing} column. {_LAYOUTS[:-1]}")
        first = _margin(row)
        if len(row) - first < 3:
            raise self._fault(f"has no reward. {_LAYOUTS[:-1]}")
        if len(row) - first == 4 and not _looks_numeric(row[first + 2]):
            return Layout(first, first + 1, first + 2, {first + 3: ""})
        agents = {column: f"agent-{i}" for i, column in enumerate(range(first + 2, len(row)))}
        return Layout(first, first + 1, None, agents)

    def _check_filled(self, layout: Layout, row: Sequence[str]) -> None:
        needed = layout.episode, layout.step, layout.agent, layout.cut_short, *layout.rewards
        for column in needed:
            if column is not None and not (column < len(row) and row[column]):
                name = repr(layout.names[column]) if layout.names else column + 1
                raise self._fault(
                    f"has nothing in column {name}. Fill it in, or delete a column that is not "
                    f"needed. {_LAYOUTS[:-1]}"
                )

    def _add(self, layout: Layout, row: Sequence[str]) -> None:
        number, step = self._count(row[layout.episode]), self._count(row[layout.step])
        episode = self.episodes.setdefault(number, _Episode())
        if layout.cut_short is not None:
            if (mark := row[layout.cut_short].lower()) not in ("true", "false", "0", "1"):
                raise self._fault(f"has {mark!r} under {CUT_SHORT}. Write True or False")
            episode.is_cut |= mark in ("true", "1")
        owner = "" if layout.agent is None else from_text(row[layout.agent])
        seen = episode.seen.setdefault(owner, bytearray())
        seen.extend(bytes(max(step + 1 - len(seen), 0)))
        self.first = self.first or (number, step, owner)
        if seen[step]:
            cause = f"Is a row there twice, or a column missing? {_LAYOUTS[:-1]}"
            if (number, step, owner) == self.first and self._has_whole_run():
                cause = "Are two runs appended into one file? Split them"
            raise self._fault(f"repeats episode {number}, step {step}. {cause}")
        seen[step], self.rows_added = True, self.rows_added + 1
        if owner not in episode.agents and layout.agent is not None:
            self.spellings.setdefault(_plain_id(owner), {}).setdefault(owner, self.line)
        for column, name in layout.rewards.items():
            name, reward = name or owner, self._number(row[column])
            if name not in episode.agents:
                episode.agents[name] = AgentTotals(name)
            totals = episode.agents[name]
            totals.reward += reward
            if reward > 0:
                totals.gains, totals.gain_times = totals.gains + 1, totals.gain_times + step

    def _has_whole_run(self) -> bool:
        """Tell whether several steps have been read.

        If a column is missing, rewards are taken for steps, and those repeat almost at once.
        """
        flags = [seen for episode in self.episodes.values() for seen in episode.seen.values()]
        return max(map(sum, flags)) > 2

    def _check_spellings(self) -> None:
        """Refuse ids that differ only in spelling.

        Ids that appear in the same step are accepted, because they must be two agents.
        """
        for lines in self.spellings.values():
            for first, other in combinations(lines, 2):
                pairs = (
                    zip(each.seen.get(first, b""), each.seen.get(other, b""), strict=False)
                    for each in self.episodes.values()
                )
                if not any(all(flags) for steps in pairs for flags in steps):
                    self.line = lines[other]
                    raise self._fault(
                        f"has the agent {other!r}, which looks like {first!r} spelled another "
                        "way. Spell it the same throughout, or give it a clearly different id"
                    )

    def _count(self, cell: str) -> int:
        if _GROUPED.fullmatch(cell) and not cell.endswith(".000"):
            value = float(re.sub("[.,]", "", cell))
        else:
            value = self._number(cell, is_count=True)
        if not (0 <= value <= MAX_STEP and value.is_integer()):
            raise self._fault(
                f"has {cell!r} as an episode or step. Give a whole number from 0 to {MAX_STEP:,}"
            )
        return int(value)

    def _number(self, cell: str, *, is_count: bool = False) -> float:
        text = cell if cell.isdigit() else _SPACES.sub("", cell).replace("\u2212", "-")
        mark = max(",.", key=text.rfind)
        if mark in text and not is_count:
            if _GROUPED.fullmatch(text) and len({",", "."} & set(text)) == 1:
                self.doubtful.setdefault(mark, (self.line, cell))
            else:
                self.marks.add(mark)
        other = "." if mark == "," else ","
        try:
            value = float(text.replace(other, "").replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self._fault(f"has {cell!r} where a number belongs. {_LAYOUTS[:-1]}")
        return value

    def _check_marks(self) -> None:
        usual = {",": ".", ";": ","}.get(self.delimiter, ".")
        decimal = self.marks or {usual}
        for mark, (self.line, cell) in self.doubtful.items():  # noqa: B020
            if mark not in decimal:
                raise self._fault(
                    f"has {cell!r}, where {mark!r} may be a decimal mark or a thousands "
                    "separator. Save the file without thousands separators, with commas between "
                    "values and decimal points"
                )

    def _totals(self, number: int, episode: _Episode, layout: Layout) -> EpisodeTotals:
        if layout.agent is None and (missing := episode.seen[""].find(0)) >= 0:
            raise UserError(
                f"{self.path} lacks step {missing} of episode {number}. Steps count from 0, with "
                "a row for each."
            )
        steps, agents = max(map(len, episode.seen.values())), list(episode.agents.values())
        return EpisodeTotals(number, 0, steps, agents, is_cut=episode.is_cut)

    def _fault(self, what: str) -> UserError:
        return UserError(f"{self.path}, line {self.line}, {what}.")


def _filled(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """Yield the rows that are neither empty nor comments, without the empty cells at their end."""
    for raw in rows:
        row = [cell.strip(" \t\xa0\ufeff\x1a") for cell in raw]
        while row and not row[-1]:
            row.pop()
        if row and (not row[0].startswith("#") or _is_data(row)):  # Data may begin with #N/A.
            yield row


def _plain_id(name: str) -> str:
    """Return an id without markup, case, separators, leading zeros or a spreadsheet's ".0"."""
    name = re.sub(r"\x1b\[[\d;]*m|</?\w[^>]*>|&nbsp;|[*`]", "", name)
    # What follows a control character is another cell or line.
    name = re.split(r"[\x00-\x1f]", name.strip())[0]
    text = re.sub(r"(?<=\d)[.,]0+$", "", unicodedata.normalize("NFKC", name).casefold())
    text = re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", text)
    return re.sub(r"(?<![\d.])0+(?=\d)", "", text)


def _looks_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[+\-\u2212]?[.,]?\d[\d.,\s']*([eE][+-]?\d+)?", cell))


def _is_data(row: Sequence[str]) -> bool:
    """Tell whether a row is data.

    Two numbers suffice, so that one bad value does not hide a row.
    """
    is_header = any(cell.lower() == "episode" for cell in row)
    return not is_header and sum(map(_looks_numeric, row[:6])) >= 2


def _margin(row: Sequence[str]) -> int:
    """Return how many empty cells a row begins with."""
    return next(index for index, cell in enumerate(row) if cell)
