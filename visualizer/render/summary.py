"""A short table that a terminal and a notebook both show."""

import base64
import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from visualizer.errors import listed
from visualizer.options.references import without_shared_folder
from visualizer.system.secrets import Cleaner


class Summary(NamedTuple):
    """A small table of text, with a title and a note."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # The remaining columns hold numbers.
    note: str = ""
    most_rows: int = 40
    lacks_an_interval: bool = False  # for a table whose intervals have no column of their own
    is_advice: bool = False  # whether it speaks to the user, and is left out of a report

    @property
    def shown_rows(self) -> list[Sequence[str]]:
        """The first `most_rows` rows, and a line that counts the rest."""
        more = [f"and {len(self.rows) - self.most_rows} more", *[""] * (len(self.header) - 1)]
        return [*self.rows[: self.most_rows], *([more] if len(self.rows) > self.most_rows else [])]

    def text(self) -> str:
        """Return the table as aligned plain text."""
        lines = [self.header, *self.shown_rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([self.title, *table, self.note]).strip()

    def html(self) -> str:
        """Return the table as HTML, with all text escaped."""

        def line(tag: str, row: Sequence[str]) -> str:
            sides = ["left"] * self.text_columns + ["right"] * len(row)
            texts = map(as_html, row)
            cells = (
                f'<{tag} data-name="{html.escape(name)}" style="text-align:{side}">{text}</{tag}>'
                for name, side, text in zip(self.header, sides, texts, strict=False)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in self.shown_rows)
        return (
            f'<div class="summary{" wide" if len(self.header) > 4 else ""}" style="min-width:0">'
            f'<p style="margin:0 0 4px"><b>{html.escape(self.title)}</b></p>'
            '<div style="overflow-x:auto"><table style="margin:0">'
            f"<thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table></div>"
            f'<p style="max-width:36em;margin:4px 0;opacity:.75;white-space:pre-line">'
            f"{html.escape(self.note)}</p></div>"
        )


INCOMPLETE = Summary(
    "This run is incomplete",
    (),
    [],
    note="It is still going, or was stopped. What follows covers its finished episodes only.",
)


def with_interval_notes(summaries: list[Summary], info: Mapping[str, Any]) -> list[Summary]:
    """Add a note on missing values, on repeated episodes and on empty intervals, if any."""
    notes, seeds = [], len(info.get("seeds", ()))
    if missing := [
        f"{name} has no value in {count} of {count_episodes(total)}"
        for name, (count, total) in info.get("undefined", {}).items()
    ]:
        note = f"{listed(missing, 8)}. The means are over the other episodes."
        summaries = [*summaries, Summary("Missing values", (), [], note=note)]
    if (repeats := info.get("repeated_episodes", 0)) >= seeds - 1 > 0:
        notes.append(
            f"{count_episodes(repeats)} repeat{'s' * (repeats == 1)} an earlier one in every "
            "observation, action and reward. Where every seed gives the same episode, the "
            "intervals count that as one observation."
        )
    if seeds > 1 and any(map(_lacks_an_interval, summaries)):
        notes.append(
            "An interval is left empty where all episodes gave the same value, or where only one "
            "distinct episode, sample or trial is behind it. Nothing then shows how far off it is."
        )
    return summaries + [Summary("About the intervals", (), [], note=" ".join(notes))] * bool(notes)


def _lacks_an_interval(summary: Summary) -> bool:
    places = [place for place, name in enumerate(summary.header) if name == "95% interval"]
    is_empty = (row[place] == "-" != row[place - 1] for row in summary.rows for place in places)
    return summary.lacks_an_interval or any(is_empty)


def as_html(text: str) -> str:
    """Escape text. Jupyter would typeset what stands between two dollar signs in one element."""
    return html.escape(text).replace("$", "<span>$</span>")


def side_by_side(parts: Sequence[str]) -> str:
    """Put pieces of HTML in a row that wraps."""
    style = "display:flex;flex-wrap:wrap;gap:12px 40px;align-items:flex-start"
    return f'<div style="{style}">{"".join(parts)}</div>'


def image(content: bytes, description: str) -> str:
    """Return a picture in PNG or SVG as HTML."""
    kind = "png" if content.startswith(b"\x89PNG") else "svg+xml"
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img alt="{description}" style="max-width:100%" src="{source}">'


def hint(text: str) -> str:
    """Return a line of small print, as HTML."""
    return f'<p style="margin:4px 0;opacity:.75">{html.escape(text)}</p>'


def how_played(info: Mapping[str, Any]) -> str:
    """Return the end of a title: how actions were chosen, and any variant of the env."""
    words = {"mixed": "partly sampled"}
    mode = f", {words.get(info['mode'], info['mode'])} actions" if "mode" in info else ""
    variant = [info["env_variant"]] if info.get("env_variant") else []
    return ", ".join([mode, *variant, *interventions(info.get("settings", {}))])


def interventions(settings: Mapping[str, Any]) -> list[str]:
    """Say in a few words each how play was changed. `settings` are those of run.json."""
    absent, step = settings.get("absent"), settings.get("from_step")
    noise = settings.get("observation_noise") or ()
    change = f"without {', '.join(absent)}" if absent else "other policies" * bool(step)
    words = [change + f" from step {step}" * bool(step)]
    words += [f"noise {level:g}" for level in noise if len(noise) == 1]
    given = settings.get("reset_options") or {}
    words += [f"{k}={v}" for k, v in Cleaner().setting(given).items() if len(f"{k}{v}") < 40][:2]
    return list(filter(None, words))


def count_episodes(count: int) -> str:
    """Return "1 episode" or "N episodes"."""
    return f"{count} episode{'s' * (count != 1)}"


def short_labels(info: Mapping[str, Any]) -> dict[str, str]:
    """Return the short name of each entrant, for display. `info` is the content of run.json."""
    entrants = info["settings"]["entrants"]
    return dict(zip(entrants, without_shared_folder(entrants), strict=True))


def of_missing(info: Mapping[str, Any]) -> list[Summary]:
    """Return what says that a run was played anyway, if it was."""
    missing, unknown = list(info.get("inexact", ())), info.get("unknown_settings")
    if unknown and info["settings"].get("allow_unknown_settings"):
        missing.append(f"The run uses {', '.join(unknown)}, which this release does not know.")
    note = " ".join(missing)
    return [Summary("Played anyway, so this may be wrong", (), [], note=note)] if note else []
