"""From paths, bytes, file objects and arrays to the library's audio. NumPy is imported only for an array."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from . import _native
from ._errors import AudioError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

AudioInput: TypeAlias = "str | os.PathLike[str] | bytes | BinaryIO | ArrayLike | tuple[ArrayLike, int]"
"""A path, a file's bytes, a binary file object, an array, or an array with its sample rate."""

BLOCK = 1 << 18
"""So many samples of each channel are handed over at once."""


def open_audio(audio: Any, sample_rate: int | None, track: int | str | None, *, borrows: bool) -> _native.Audio:
    """With `borrows`, an array is read in place, so it must not change until the work is done."""
    if is_bytes(audio):
        audio = io.BytesIO(audio)
    is_path = isinstance(audio, str | os.PathLike)
    if not is_path and not hasattr(audio, "read"):
        if track is not None:
            raise TypeError("an array has no tracks")
        return _open_array(audio, sample_rate, borrows)
    if sample_rate is not None:
        raise TypeError("sample_rate is for arrays; for 16-bit PCM, pass numpy.frombuffer(data, 'int16')")
    if isinstance(audio, io.TextIOBase):
        raise TypeError("the file is open as text; open it with mode 'rb'")
    track_name = None if track is None else str(track)
    if is_path:
        return _native.Audio.open(audio, track_name)
    if getattr(audio, "closed", False):
        raise ValueError("the file is closed")
    name = str(getattr(audio, "name", ""))
    is_pipe = type(audio) is io.BufferedReader and not audio.seekable()
    return _native.Audio.from_file(_Pipe(audio) if is_pipe else audio, name, track_name)


def is_bytes(audio: Any) -> bool:
    """NumPy would take these for 8-bit samples."""
    return isinstance(audio, bytes | bytearray) or isinstance(audio, memoryview) and audio.itemsize == 1


class _Pipe:
    """Reads past the buffer. A read that stalls would hold its lock, which is fatal when Python exits."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._buffered = io.BytesIO(file.read1())

    def read(self, size: int) -> bytes | None:
        return self._buffered.read(size) or self._file.raw.read(size)


def _open_array(audio: Any, sample_rate: int | None, borrows: bool) -> _native.Audio:
    if isinstance(audio, tuple) and len(audio) == 2 and hasattr(audio[0], "__len__"):
        audio, own_rate = audio
        if sample_rate not in (None, own_rate):
            raise ValueError(f"the array comes with the sample rate {own_rate}, not {sample_rate}")
        sample_rate = own_rate
    frames = as_frames(audio)
    if sample_rate is None:
        raise TypeError("an array needs its sample_rate")
    if sample_rate <= 0 or sample_rate % 1:
        raise AudioError(f"the sample rate is {sample_rate} Hz; it must be a positive whole number")
    if not borrows:
        frames = frames.copy()
    blocks = (to_float32(frames[start : start + BLOCK]) for start in range(0, len(frames), BLOCK))
    return _native.Audio.from_blocks(blocks, len(frames), int(sample_rate), frames.shape[1])


def as_frames(audio: ArrayLike) -> NDArray[Any]:
    """A view with a row for each time. Of two axes, the shorter has the channels."""
    import numpy as np

    array = np.asarray(audio)
    if array.dtype.kind not in "fiu" or array.ndim == 0:
        raise TypeError(f"audio is a path, bytes, a file or an array of numbers, not {type(audio).__name__}")
    if array.dtype.kind != "f" and array.dtype.name not in ("int16", "int32", "uint8"):
        raise TypeError(f"samples are floats from -1 to 1, or int16, int32 or uint8, not {array.dtype}")
    if array.ndim > 2:
        raise AudioError(f"an array has one axis of samples and at most one of channels, not the shape {array.shape}")
    if array.ndim == 1 or array.size == 0:
        return array.reshape(-1, 1)
    return array if len(array) >= array.shape[1] else array.T


def to_float32(samples: NDArray[Any]) -> NDArray[np.float32]:
    import numpy as np

    floats = np.require(samples, np.float32, ["C", "A"])
    if samples.dtype.kind == "f":
        return floats
    floats /= 1 << (8 * samples.itemsize - 1)
    return floats - 1 if samples.dtype.kind == "u" else floats
