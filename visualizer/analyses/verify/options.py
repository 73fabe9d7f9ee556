"""The options of `verify`."""

from dataclasses import dataclass

from visualizer.options.declaration import (
    Options,
    option,
)
from visualizer.options.playing import MAX_EPISODES


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Options, group="Play"):
    """The options of `verify`."""

    episodes: int = option(3, "How many episodes to compare.", least=1, most=MAX_EPISODES)
    seed: int = option(0, "Episode k uses this seed plus k.", least=0, most=2**31)
    horizon: int = option(1000, "Compare at most this many steps of each episode.", least=1)
