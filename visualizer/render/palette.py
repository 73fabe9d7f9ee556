"""The colours of agents in charts, for an env that gives them none."""

from collections.abc import Sequence

from visualizer.episodes.data import EpisodeData

LINE_COLORS = (
    *((59, 111, 212), (230, 126, 34), (39, 160, 110), (214, 69, 80), (142, 92, 204)),
    *((160, 112, 80), (218, 98, 170), (120, 130, 145), (170, 165, 40), (30, 170, 190)),
)


def line_colors(episode: EpisodeData) -> dict[str, Sequence[int]]:
    """Return a colour for each agent, and under "" one for the infos that belong to no agent."""
    agents = enumerate(episode.totals.returns)
    return {agent: LINE_COLORS[k % len(LINE_COLORS)] for k, agent in agents} | {"": (135, 143, 158)}
