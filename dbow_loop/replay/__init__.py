"""Bags, videos, data sets and image folders as one stream of frames."""

from dbow_loop.inputs.messages import CompressedImage, RawImage
from dbow_loop.replay.inputs import open_input
from dbow_loop.replay.recording import Record, Recording

__all__ = ["CompressedImage", "RawImage", "Record", "Recording", "open_input"]
