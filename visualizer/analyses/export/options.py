"""The options of `export`."""

from dataclasses import dataclass
from importlib.util import find_spec

from visualizer.errors import UserError
from visualizer.options.declaration import option
from visualizer.options.playing import SaveOptions


@dataclass(frozen=True, kw_only=True)
class ExportOptions(SaveOptions, group="Play"):
    """The options of `export`."""

    episodes: int = option(2, "On how many episodes to check the graphs.", least=1, most=100)
    seed: int = option(0, "Episode k uses this seed plus k.", least=0, most=2**31)
    horizon: int = option(200, "Check at most this many steps of each episode.", least=1)


def require_onnx() -> None:
    """Refuse to export if the optional packages are not installed."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UserError(
            "An export needs onnx and onnxruntime. Install them with: pip install onnx onnxruntime"
        )
