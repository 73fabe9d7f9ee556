"""What is shown of a result, in a notebook and in a report alike."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from visualizer.episodes.data import EpisodeData
from visualizer.render.summary import Summary, as_html, hint, image, side_by_side

# It has the player of the same result open one of its bookmarks.
_WATCH = (
    "const frame = this.closest('.result').querySelector('iframe'); "
    "frame.contentWindow.postMessage({{ found: {} }}, '*'); frame.scrollIntoView()"
)


class Video(NamedTuple):
    """A film in MP4 or GIF, and its caption."""

    caption: str
    content: bytes

    def html(self) -> str:
        """Return it as HTML. It plays by itself, over and over."""
        data, style = (
            base64.b64encode(self.content).decode(),
            'style="max-width:100%;max-height:380px"',
        )
        controls = "controls autoplay loop muted playsinline"
        film = f'<video {style} {controls} src="data:video/mp4;base64,{data}"></video>'
        if self.content.startswith(b"GIF"):
            film = f'<img {style} alt="Episode" src="data:image/gif;base64,{data}">'
        return f'<figure style="margin:0 0 12px;min-width:0">{film}{hint(self.caption)}</figure>'


class Display(NamedTuple):
    """A result's videos, sentences, tables, charts and episodes."""

    findings: Sequence[str]
    summaries: Sequence[Summary]
    figures: Sequence[bytes]  # as PNG or SVG
    scenes: Sequence[Sequence[EpisodeData]]
    videos: Sequence[Video] = ()
    links: Mapping[int, int] = {}  # the bookmark that shows a finding, both by their places
    page: str = ""  # a player that was written before, to show in place of the scenes
    terms: Sequence[str] = ()  # what a reader of a report needs to understand the findings

    def html(self, *, in_notebook: bool = True) -> str:
        """Return it all as HTML, with all text escaped."""
        from visualizer.render.player import framed, inline_frame

        videos = side_by_side([each.html() for each in self.videos]) if self.videos else ""
        findings = "".join(map(self._finding, range(len(self.findings))))
        parts = [
            *(image(each, "Chart") for each in self.figures),
            *(e.html() for e in self.summaries),
        ]
        player = inline_frame(self.scenes, in_notebook=in_notebook) if self.scenes else ""
        player = player or (framed(self.page) if self.page else "")
        if self.terms and not in_notebook:
            findings += f'<p class="terms">{as_html(" ".join(self.terms))}</p>'
        whole = videos + findings + side_by_side(parts) + player
        return f'<div class="result">{whole}</div>' if self.links else whole

    def _finding(self, place: int) -> str:
        link = self.links.get(place)
        button = "" if link is None else f' <button onclick="{_WATCH.format(link)}">Watch</button>'
        return f'<p class="finding">{as_html(self.findings[place])}{button}</p>'
