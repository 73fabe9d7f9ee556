"""Harvest and Cleanup, two sequential social dilemmas.

`Game` plays many episodes at once. `dilemmas.rllib.DilemmaEnv` and
`dilemmas.pettingzoo.DilemmaParallelEnv` play one, and are kept in their own modules so that
importing this package needs neither library.
"""

from dilemmas.game import Game
from dilemmas.settings import GAMES, Settings, SettingsError

__all__ = ["GAMES", "Game", "Settings", "SettingsError"]
