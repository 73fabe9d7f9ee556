"""Show episodes side by side."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from visualizer.analyses.rollout.episode import Episode, data_of, run_of, video_options_of, writable
from visualizer.analyses.rollout.result import SHOWN_EPISODES, RolloutResult
from visualizer.api.opening import episodes_by_seed
from visualizer.episodes.data import EpisodeData
from visualizer.errors import UserError, listed
from visualizer.options.playing import Style
from visualizer.options.references import without_folders, without_shared_folder
from visualizer.render.numbers import shortened
from visualizer.render.player import inline_frame, save_page
from visualizer.render.summary import hint
from visualizer.render.video.encoding import save_tiled_video
from visualizer.system.secrets import Cleaner

Side = Episode | Sequence[Episode] | RolloutResult | str | Path
Fetch = Callable[[], Episode]
_MOST_FACTS, _LONGEST_FACT = 2, 40
_TELLING_SETTINGS = ("horizon", "stand_in", "idle_action", "config", "policy_map", "reset_options")


class Comparison:
    """Pairs of episodes on one timeline. In a notebook it shows as the player."""

    def __init__(
        self, pairs: Sequence[Sequence[Episode | Fetch]], labels: Sequence[str] | None = None
    ) -> None:
        self._pairs, self._labels = pairs, labels

    def save(
        self,
        path: str | Path,
        *,
        fps: float | None = None,
        scale: int | None = None,
        style: Style | None = None,
        length: int | None = None,
    ) -> Path:
        """Write the player, or a video of one pair after another. Return the file's path.

        Args:
            path: A file that ends in .html, .mp4 or .gif.
            fps: The frames per second.
            scale: The width of one cell in pixels.
            style: "pretty" has a side panel, and "fast" is the bare grid.
            length: Film only this many steps from the start of each pair.
        """
        path = writable(path)
        if path.suffix.lower() == ".html":
            save_page(path, scenes_of(self))
        else:
            given = {"fps": fps, "scale": scale, "style": style, "video_length": length}
            save_tiled_video(path, scenes_of(self), video_options_of(first_of(self), **given))
        return path

    def __repr__(self) -> str:
        first, second = _fetched(self._pairs[0])
        more = f", and {len(self._pairs) - 1} more pairs" * (len(self._pairs) > 1)
        return f"<Comparison of {first} and {second}{more}>"

    def _repr_html_(self) -> str:
        shown, count = list(islice(scenes_of(self), SHOWN_EPISODES)), len(self._pairs)
        more = f"These are the first {len(shown)} of {count} pairs. save() writes them all."
        return inline_frame(shown) + (hint(more) if count > len(shown) else "")


def compare(a: Side, b: Side, *, labels: Sequence[str] | None = None) -> Comparison:
    """Put two episodes on one timeline. Results and folders are paired by seed, or else in order.

    Args:
        a: An episode, a list of episodes, a rollout's result, or the path of a result or a
            recording.
        b: The episode or episodes to show beside it.
        labels: What to call the two sides. By default each is named by how it differs from the
            other.
    """
    if labels is not None and (isinstance(labels, str) or len(labels) != 2):
        raise UserError(f"Give two labels, one for each side, and not {labels!r}.")
    first, second = episodes_by_seed(a), episodes_by_seed(b)
    shared = [(seed, seed) for seed in first if seed in second]
    seeds = shared or list(zip(first, second, strict=False))
    kept = {seed for pair in seeds for seed in pair}
    is_one = isinstance(a, Episode) or isinstance(b, Episode)
    if (alone := [seed for seed in {**first, **second} if seed not in kept]) and not is_one:
        warnings.warn(
            f"The episodes with seed {listed(alone, 8)} have no partner, and are left out.",
            stacklevel=2,
        )
    return Comparison([(first[ours], second[theirs]) for ours, theirs in seeds], labels)


def scenes_of(comparison: Comparison) -> Iterator[list[EpisodeData]]:
    """Yield the data of each pair, labelled."""
    for pair in map(_fetched, comparison._pairs):  # noqa: SLF001
        sides = list(map(_facts, pair, _run_names(pair)))
        own = [[text for text in side if text not in sides[1 - i]] for i, side in enumerate(sides)]
        usual = ["as usual"] * 2 if any(own) else ["first", "second"]
        labels = [_label(own[i]) or usual[i] for i in (0, 1)]
        if given := comparison._labels:  # noqa: SLF001
            differ = pair[0].seed != pair[1].seed
            labels = [f"{given[i]}{f' · seed {pair[i].seed}' * differ}" for i in (0, 1)]
        shared = [text for text in _label_parts(pair[0]) if text in sides[1]]
        yield [
            replace(
                data_of(episode),
                label=str(label),
                shared_label=" · ".join(shared),
                differences=more,
            )
            for episode, label, more in zip(pair, labels, map(_if_many, own), strict=True)
        ]


def first_of(comparison: Comparison) -> Episode:
    """Return the first episode of the first pair."""
    return _fetched(comparison._pairs[0][:1])[0]  # noqa: SLF001


def _fetched(pair: Sequence[Episode | Fetch]) -> list[Episode]:
    return [each if isinstance(each, Episode) else each() for each in pair]


def _label(facts: Sequence[str]) -> str:
    """Name a side by its first few differences. A checkpoint or a seed is always among them."""
    always = [each for each in facts if each.startswith(("checkpoint ", "seed "))]
    others = [shortened(without_folders(e), _LONGEST_FACT) for e in facts if e not in always]
    more = [f"{len(others) - _MOST_FACTS} more"] if len(others) > _MOST_FACTS + 1 else []
    return " · ".join([*(others[:_MOST_FACTS] if more else others), *always, *more])


def _if_many(facts: Sequence[str]) -> list[str]:
    is_whole = len(facts) <= _MOST_FACTS + 1 and all(len(each) <= _LONGEST_FACT for each in facts)
    return [] if is_whole else [shortened(without_folders(each), 400) for each in facts]


def _label_parts(episode: Episode) -> list[str]:
    return [*data_of(episode).label.split(" · "), f"seed {episode.seed}"]


def _facts(episode: Episode, run_name: str) -> list[str]:
    """Return the texts that may tell an episode from another, such as its run and settings."""
    settings: Mapping[str, Any] = run_of(episode).get("settings", {})
    given = {key: settings[key] for key in _TELLING_SETTINGS if settings.get(key) is not None}
    values = Cleaner().setting(settings.get("env_config", {}) | given)
    facts = [run_name, *_label_parts(episode), settings.get("mode", "")]
    facts += [f"{key}={value}" for key, value in values.items() if value not in (None, {})]
    return list(dict.fromkeys(filter(None, facts)))


def _run_names(pair: Sequence[Episode]) -> list[str]:
    """Return the folders of the two episodes' trials, without the start that they share."""

    def trial(episode: Episode) -> str:
        path = PurePosixPath((run_of(episode).get("checkpoint") or {}).get("path", ""))
        while path.name.startswith(("checkpoint_", "checkpoint-")):
            path = path.parent
        return str(path) if path.name else ""

    return without_shared_folder(list(map(trial, pair)))
