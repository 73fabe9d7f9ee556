"""Stored results as one offline page, and their tables as LaTeX."""

import html
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import NamedTuple

from visualizer.options.references import without_folders
from visualizer.render.display import Display
from visualizer.render.summary import Summary, as_html


class Section(NamedTuple):
    """One result in a report."""

    title: str
    folder: str  # the name of its save directory
    facts: Sequence[tuple[str, str]]  # what was played, and how
    display: Display

    def for_sharing(self) -> "Section":
        """Return the section without absolute paths, and without the advice for the user."""
        display = self.display._replace(
            findings=_cut(self.display.findings),
            summaries=[_shared(each) for each in self.display.summaries if not each.is_advice],
        )
        facts = [(name, without_folders(text)) for name, text in self.facts if text]
        return Section(without_folders(self.title), self.folder, facts, display)


def _cut(texts: Sequence[str]) -> list[str]:
    return list(map(without_folders, texts))


def _shared(summary: Summary) -> Summary:
    title, note = _cut([summary.title, summary.note])
    rows = list(map(_cut, summary.rows))
    # A report has the room for more rows than a terminal.
    return summary._replace(
        title=title, header=_cut(summary.header), rows=rows, note=note, most_rows=200
    )


def report_page(title: str, sections: Sequence[Section]) -> str:
    """Return the page. With several results, it begins with the first finding of each."""
    overview = "".join(
        f'<li><a href="#result-{number}">{as_html(each.title)}</a>. '
        f"{as_html(next(iter(each.display.findings), ''))}</li>"
        for number, each in enumerate(sections, 1)
    )
    body = f"<ol>{overview}</ol>" * (len(sections) > 1)
    body += "".join(_section(number, each) for number, each in enumerate(sections, 1))
    page = Template(files(__name__).joinpath("page.html").read_text("utf-8"))
    return page.substitute(title=html.escape(title), body=body)


def _section(number: int, section: Section) -> str:
    facts = "".join(f"<dt>{name}</dt><dd>{as_html(text)}</dd>" for name, text in section.facts)
    return (
        f'<section id="result-{number}"><h2>{as_html(section.title)} '
        f"<small>{as_html(section.folder)}</small></h2>{section.display.html(in_notebook=False)}"
        + f"<h3>What was played, and how</h3><dl>{facts}</dl>" * bool(facts)
        + "</section>"
    )
