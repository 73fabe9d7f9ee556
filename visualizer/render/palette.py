"""The colours of agents in charts: the env's own, or ours if it gives none."""

from collections.abc import Sequence

from visualizer.episodes.data import Appearance, EpisodeData

LINE_COLORS = (
    *((59, 111, 212), (230, 126, 34), (39, 160, 110), (214, 69, 80), (142, 92, 204)),
    *((160, 112, 80), (218, 98, 170), (120, 130, 145), (170, 165, 40), (30, 170, 190)),
)


def line_colors(episode: EpisodeData) -> dict[str, Sequence[int]]:
    """Return a colour for each agent, and under "" one for the infos that belong to no agent."""
    agents = list(episode.totals.returns)
    own = [episode.appearance.get(agent, Appearance()).color for agent in agents]
    colors: list[Sequence[int]] = [tuple(each) for each in own if each]
    if len(colors) < len(agents):
        colors = [LINE_COLORS[k % len(LINE_COLORS)] for k in range(len(agents))]
    return dict(zip(agents, colors, strict=True)) | {"": (135, 143, 158)}
