"""Let RLlib build its recurrent models on today's torch. `--python` uses this module too."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..system.patching import replaced


@contextmanager
def plain_lstm_sizes() -> "Iterator[None]":
    """Let an LSTM's size be a NumPy integer in the block, as a space's size is."""
    if "torch" not in sys.modules:
        yield
        return
    recurrent = sys.modules["torch"].nn.RNNBase
    start = recurrent.__init__

    def start_with_int(layer: Any, mode: str, input_size: Any, *args: Any, **kwargs: Any) -> None:
        start(layer, mode, int(input_size), *args, **kwargs)

    with replaced(recurrent, __init__=start_with_int):
        yield
