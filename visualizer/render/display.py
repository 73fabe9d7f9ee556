"""What is shown of a result, in a notebook and in a report alike."""

from collections.abc import Sequence
from typing import NamedTuple

from visualizer.episodes.data import EpisodeData
from visualizer.render.summary import Summary, as_html, image, side_by_side


class Display(NamedTuple):
    """A result's sentences, tables, charts and episodes."""

    findings: Sequence[str]
    summaries: Sequence[Summary]
    figures: Sequence[bytes]  # as PNG or SVG
    scenes: Sequence[Sequence[EpisodeData]]

    def html(self, *, in_notebook: bool = True) -> str:
        """Return it all as HTML, with all text escaped."""
        from visualizer.render.player import inline_frame

        findings = "".join(f'<p class="finding">{as_html(each)}</p>' for each in self.findings)
        parts = [
            *(image(each, "Chart") for each in self.figures),
            *(e.html() for e in self.summaries),
        ]
        player = inline_frame(self.scenes, in_notebook=in_notebook) if self.scenes else ""
        return findings + side_by_side(parts) + player
