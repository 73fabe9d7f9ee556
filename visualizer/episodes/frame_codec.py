"""Large frames are spooled as H.264, since lossless frames would far outgrow the final video."""

from fractions import Fraction

import av
import cv2
import numpy as np

from visualizer.core import Array

# The quality is a little above the final video's. Zero latency gives one packet for each frame.
_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18"}


class FrameEncoder:
    """Encodes frames of one size."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self._count = shape, 0
        self._codec = codec = av.CodecContext.create("libx264", "w")
        assert isinstance(codec, av.VideoCodecContext)
        codec.height, codec.width = (side + side % 2 for side in shape[:2])
        codec.pix_fmt, codec.options, codec.thread_count = "yuv420p", dict(_X264), 1
        codec.framerate, codec.time_base = Fraction(10), Fraction(1, 10)

    def encode(self, frame: Array) -> bytes:
        """Return the packet of the next frame."""
        if any(odd := [side % 2 for side in self.shape[:2]]):
            frame = np.pad(frame, [(0, odd[0]), (0, odd[1]), (0, 0)], "edge")
        planes: Array = cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420)
        picture = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        picture.pts, self._count = self._count, self._count + 1
        return b"".join(map(bytes, self._codec.encode(picture)))


class FrameDecoder:
    """Decodes the packets of one `FrameEncoder`, in order."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self._codec = shape, av.CodecContext.create("h264", "r")
        self._codec.thread_count = 1

    def decode(self, packet: bytes) -> Array:
        """Return the next frame."""
        (picture,) = self._codec.decode(av.Packet(packet))
        frame: Array = cv2.cvtColor(picture.to_ndarray(), cv2.COLOR_YUV2RGB_I420)
        return frame[: self.shape[0], : self.shape[1]]
