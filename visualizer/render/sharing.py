"""An episode as it appears in a file that is made for sharing."""

from dataclasses import replace

from visualizer.episodes.data import EpisodeData
from visualizer.options.references import without_folders, without_shared_folder
from visualizer.system.secrets import Cleaner


def for_sharing(episode: EpisodeData) -> EpisodeData:
    """Return the episode with no secret or absolute path in its labels and its policies' names."""
    names = (name for each in episode.totals.agents for name in (each.policy, each.earlier_policy))
    short = {name: Cleaner().label(name) for name in names}
    paths = [name for name in short if name.startswith("/")]
    short |= zip(paths, without_shared_folder(paths), strict=True)
    agents = [
        replace(
            each,
            policy=short.get(each.policy, each.policy),
            earlier_policy=short.get(each.earlier_policy, each.earlier_policy),
        )
        for each in episode.totals.agents
    ]
    return replace(
        episode,
        totals=replace(episode.totals, agents=agents),
        label=without_folders(episode.label),
        shared_label=without_folders(episode.shared_label),
    )
