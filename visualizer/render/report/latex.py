"""The tables of a report, for LaTeX with the package booktabs."""

import re
from collections.abc import Sequence

from pylatexenc.latexencode import unicode_to_latex

from visualizer.render.report import Section
from visualizer.render.summary import Summary

_HEAD = "% Each table needs \\usepackage{booktabs,graphicx} and \\usepackage[T1]{fontenc}.\n"
_MINUS = re.compile(r"(?<![\w.])-(?=\d)")
_WIDEST = 75  # A table with longer lines, in characters, is shrunk to the width of the text.


def latex_tables(sections: Sequence[Section]) -> str:
    """Return a floating table for each table of the report."""
    tables = (
        _table(each, section)
        for section in sections
        for each in section.display.summaries
        if each.rows
    )
    return "\n".join([_HEAD, *tables])


def _table(summary: Summary, section: Section) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = list(map(_text, cells))
        numbers = (_MINUS.sub("$-$", each) for each in texts[summary.text_columns :])
        # The braces keep a first bracket or star from being read as part of the line break.
        return "{}" + " & ".join([*texts[: summary.text_columns], *numbers]) + r" \\"

    columns = ("l" * summary.text_columns).ljust(len(summary.header), "r")
    head = [line(summary.header), r"\midrule"] * any(summary.header)
    body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *head, *map(line, summary.rows)]
    body += [r"\bottomrule", r"\end{tabular}"]
    widths = (max(map(len, each)) + 3 for each in zip(summary.header, *summary.rows, strict=True))
    if sum(widths) > _WIDEST:
        body = [r"\resizebox{\linewidth}{!}{%", *body[:-1], body[-1] + "}"]
    caption = _text(f"{section.title}. {summary.title}. {summary.note}".strip())
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{caption}}}",
            *body,
            r"\end{table}",
            "",
        ]
    )


def _text(text: str) -> str:
    """Write text so that LaTeX prints it. A letter that LaTeX lacks is given by its code."""
    escaped = unicode_to_latex(
        " ".join(text.split()), unknown_char_policy="unihex", unknown_char_warning=False
    )
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.
