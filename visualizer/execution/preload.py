"""What the fork server imports, so that no worker has to."""

import gc
import warnings
from importlib import import_module

from visualizer.system.tuning import without_collecting

# The main process shows the same warnings.
with without_collecting(), warnings.catch_warnings(action="ignore"):
    for name in ("visualizer.execution.worker", "visualizer.rllib.new_stack"):
        import_module(name)
gc.freeze()  # A collection in a worker would copy all the memory that it shares with the server.
