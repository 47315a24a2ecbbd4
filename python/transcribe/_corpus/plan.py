"""Estimating how long each recording is, and packing the recordings into units of work."""

import os
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .. import _native
from .._errors import Error
from .._storage import is_uri
from .inputs import Recordings, Size

PROBING_SECONDS = 3
"""Headers are read for so long. Each other file is taken to have the bit rate of those with its extension."""
USUAL_BYTES_PER_SECOND = 16_000
USUAL_SECONDS = 30
LEAST_SECONDS = 1
"""Opening a file costs about as much as so much audio."""


def estimate_seconds(recordings: Recordings) -> NDArray[np.float64]:
    paths = list(recordings)
    known = np.fromiter(recordings.values(), float, len(paths))
    is_size = np.fromiter((isinstance(length, Size) for length in recordings.values()), bool, len(paths))
    seconds = np.where(is_size, 0, known)
    sizes = np.where(is_size, known, 0)
    for i in np.flatnonzero(known == 0):
        with suppress(OSError, ValueError):
            sizes[i] = 0 if is_uri(paths[i]) else os.stat(paths[i]).st_size

    probed: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    deadline = time.monotonic() + PROBING_SECONDS
    for i in np.random.default_rng(0).permutation(np.flatnonzero((known == 0) & (sizes > 0))):
        if time.monotonic() > deadline:
            break
        with suppress(Error):
            seconds[i] = _native.Audio.open(paths[i], None).duration() or 0
        if seconds[i]:
            probed[_extension(paths[i])] += sizes[i], seconds[i]

    rates = {extension: size / length for extension, (size, length) in probed.items()}
    for i in np.flatnonzero(seconds == 0):
        seconds[i] = sizes[i] / rates.get(_extension(paths[i]), USUAL_BYTES_PER_SECOND) or USUAL_SECONDS
    return seconds.clip(min=LEAST_SECONDS)


def _extension(path: str) -> str:
    return path.rpartition(".")[2]


def pack(paths: pa.Array, seconds: NDArray[np.float64], unit_seconds: float) -> pa.Table:
    """A row for each unit, with its `paths` and their estimated `seconds`.

    The longest recordings come first, so that the short ones even out the end. A long one is a unit by itself.
    """
    order = np.argsort(-seconds, kind="stable")
    lengths = seconds[order]
    starts = np.cumsum(lengths) - lengths
    firsts = np.flatnonzero(np.diff(starts // unit_seconds, prepend=-1))
    offsets = np.append(firsts, len(order))
    units = pa.LargeListArray.from_arrays(offsets, paths.take(order))
    return pa.table({"paths": units, "seconds": np.add.reduceat(lengths, firsts)})
