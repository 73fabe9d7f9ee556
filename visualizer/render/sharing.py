"""An episode as it appears in a file that is made for sharing."""

from dataclasses import replace

from visualizer.episodes.data import EpisodeData
from visualizer.options.references import without_folders, without_shared_folder


def for_sharing(episode: EpisodeData) -> EpisodeData:
    """Return the episode with no absolute path in its labels and in the names of its policies."""
    policies = [each for each in episode.totals.policies.values() if each.startswith("/")]
    short = dict(zip(policies, without_shared_folder(policies), strict=True))
    agents = [replace(a, policy=short.get(a.policy, a.policy)) for a in episode.totals.agents]
    return replace(
        episode,
        totals=replace(episode.totals, agents=agents),
        label=without_folders(episode.label),
        shared_label=without_folders(episode.shared_label),
    )
