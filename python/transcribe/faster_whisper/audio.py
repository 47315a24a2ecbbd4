"""Reading a recording into an array."""

from os import PathLike
from typing import Any, BinaryIO

import numpy as np

from .._audio import open_audio
from .._errors import UnsupportedError

SAMPLE_RATE = 16_000


def decode_audio(
    input_file: str | PathLike[str] | BinaryIO, sampling_rate: int = SAMPLE_RATE, split_stereo: bool = False
) -> Any:
    """The float32 samples of a recording's mix; with `split_stereo`, those of its left and its right channel."""
    if sampling_rate != SAMPLE_RATE:
        raise UnsupportedError(f"sampling_rate can only be {SAMPLE_RATE}")
    channels = open_audio(input_file, None, None, borrows=True).decode(split_stereo)
    if len(channels) > 2:
        raise UnsupportedError(f"split_stereo takes one or two channels, not {len(channels)}")
    left, right = (np.frombuffer(channel, np.float32) for channel in (channels[0], channels[-1]))
    return (left, right) if split_stereo else left
