"""The program that `--python` starts.

It loads this folder under a name of its own, so that none of the user's imports can find any other
part of visualize-rllib.
"""

import importlib
import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.path[0] = str(Path.cwd())
    package = sys.modules["_visualize_rllib"] = ModuleType("_visualize_rllib")
    package.__path__ = [str(Path(__file__).parent)]
    importlib.import_module("_visualize_rllib.sampler.serve").main()
