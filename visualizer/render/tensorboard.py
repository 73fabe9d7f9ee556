"""Write metrics and a film in the format that TensorBoard reads."""

import io
from collections.abc import Mapping
from pathlib import Path

from PIL import Image
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary


def write_events(folder: Path, step: int, values: Mapping[str, float], gif: bytes | None) -> None:
    """Write one file of events into `folder`."""
    with SummaryWriter(str(folder), filename_suffix=f".{step}") as writer:
        for name, value in values.items():
            writer.add_scalar(f"visualizer/{name}", value, step)
        if gif:  # add_video would make the same GIF, but needs moviepy.
            width, height = Image.open(io.BytesIO(gif)).size
            image = Summary.Image(
                height=height, width=width, colorspace=3, encoded_image_string=gif
            )
            film = Summary(value=[Summary.Value(tag="visualizer/episode", image=image)])
            writer.file_writer.add_summary(film, step)
