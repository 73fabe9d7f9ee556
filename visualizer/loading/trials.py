"""Find the trials that a command is given, for an analysis that loads each checkpoint in turn."""

from typing import NamedTuple

from visualizer.loading.load import LoadedRun
from visualizer.rllib.checkpoints.locate import ResultDir


class Trial(NamedTuple):
    """A trial to sweep."""

    name: str
    result: ResultDir
    like: LoadedRun  # Its checkpoints are loaded as this run was.
