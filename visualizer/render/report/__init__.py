"""Stored results as one offline page, and their tables as LaTeX."""

import html
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import PurePosixPath
from string import Template
from typing import Any, NamedTuple

from visualizer.errors import listed
from visualizer.options.references import brief, without_folders, without_shared_folder
from visualizer.render.display import Display
from visualizer.render.numbers import shortened
from visualizer.render.summary import Summary, as_html, interventions

_TITLES = {
    "rollout": "Episodes",
    "evaluate": "Evaluation",
    "shapley": "Contributions",
    "sweep": "Progress over training",
    "crossplay": "Cross-play",
    "schelling": "Schelling diagram",
    "explain": "Explanation",
    "find": "Search",
    "check": "Findings",
}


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
            terms=_cut(self.display.terms),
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


def title_of(info: Mapping[str, Any]) -> str:
    """Return a heading for a result."""
    return f"{_TITLES.get(info['command'], info['command'])} in {info.get('env', 'an env')}"


def facts_of(info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return pairs of a name and a text. A text is empty where there is nothing to say."""
    settings, seeds = info.get("settings", {}), info.get("seeds", ())
    episodes = f"{len(seeds):,}, with seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else ""
    changes = interventions(settings)
    has_stand_ins = settings.get("absent") or info["command"] == "shapley"
    return [
        ("Env", ", ".join(filter(None, [info.get("env"), info.get("env_variant")]))),
        ("Env config", _settings(info.get("env_config"))),
        ("Varied settings", _settings(settings.get("env_grid"))),
        ("Reset options", _settings(settings.get("reset_options"))),
        ("Policies", _policies(info)),
        ("Seats", _settings(settings.get("policy_map"))),
        ("Focal agents", ", ".join(settings.get("focal", ()))),
        ("Episodes", episodes or "".join(f"1, with seed {seed}" for seed in seeds)),
        ("Step limit", str(settings.get("horizon") or "")),
        ("Actions", info.get("mode", "")),
        ("Changes", ", ".join(changes)),
        ("Stand-ins", settings.get("stand_in", "") if has_stand_ins else ""),
        ("Versions", ", ".join(map(" ".join, info.get("versions", {}).items()))),
    ]


def _settings(values: Mapping[str, Any] | None) -> str:
    given = ((key, value) for key, value in (values or {}).items() if value is not None)
    texts = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in given)
    return listed([text if "/" in text else shortened(text, 200) for text in texts])


def _policies(info: Mapping[str, Any]) -> str:
    entrants, references = info.get("settings", {}).get("entrants"), info.get("references", {})
    if entrants:
        pairs = zip(without_shared_folder(entrants), map(references.get, entrants), strict=True)
        named = [(name, _origin(found or {})) for name, found in pairs]
    elif checkpoint := info.get("checkpoint"):
        path = PurePosixPath(checkpoint.get("path", ""))
        trial = next((e for e in reversed(path.parts) if not e.startswith("checkpoint")), "")
        named = [(brief(trial), _origin(checkpoint))]
    else:
        names = [*info.get("trials", ()), *references] or ["random play"] * (
            info.get("mode") == "random"
        )
        named = [(name, "") for name in without_shared_folder(names)]
    origins = dict.fromkeys(origin for _, origin in named)
    groups = ((listed([name for name, own in named if own == each]), each) for each in origins)
    return "; ".join(f"{names} ({origin})" if origin else names for names, origin in groups)


def _origin(checkpoint: Mapping[str, Any]) -> str:
    words = {"algorithm": "{}", "number": "checkpoint {}", "ray_version": "Ray {}"}
    known = (key for key in words if checkpoint.get(key) not in (None, ""))
    return ", ".join(words[key].format(checkpoint[key]) for key in known)
