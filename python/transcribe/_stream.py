"""Live speech."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

from . import _native
from ._audio import as_frames, is_bytes, to_float32
from ._errors import AudioError
from ._transcript import Gap, Segment

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(slots=True)
class Started:
    """Someone has started to speak."""

    time: float


@dataclass(slots=True)
class Partial:
    """The open utterance so far. `committed` only grows; `tentative` may still change."""

    committed: str
    tentative: str
    time: float

    @property
    def text(self) -> str:
        """Both together."""
        return self.committed + self.tentative


@dataclass(slots=True)
class Dropped:
    """What seemed to be an utterance has ended without text. Its tentative words are void."""

    time: float


StreamEvent: TypeAlias = Started | Partial | Segment | Dropped | Gap
"""A `Segment` is an utterance's final text, and a `Gap` is speech that could not be transcribed."""


class Stream:
    """Takes audio as it is spoken, and gives text as soon as it can. `Model.stream` makes one."""

    def __init__(self, stream: _native.Stream) -> None:
        self._stream = stream

    def feed(self, samples: ArrayLike) -> list[StreamEvent]:
        """Takes any number of mono samples, as floats from -1 to 1 or as int16, and returns their events."""
        if is_bytes(samples):
            raise TypeError("a stream takes an array; for 16-bit PCM, pass numpy.frombuffer(data, 'int16')")
        frames = as_frames(samples)
        if frames.shape[1] != 1:
            raise AudioError(f"a stream takes one channel, not {frames.shape[1]}")
        return [*map(_parse, self._stream.feed(to_float32(frames)))]

    def finish(self) -> list[StreamEvent]:
        """Makes all the audio so far final, and returns its events. More may follow."""
        return [*map(_parse, self._stream.feed(None))]

    def close(self) -> None:
        """Ends the stream, as leaving a `with` does. Audio that `finish` has not made final is dropped."""
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _parse(event: str) -> StreamEvent:
    fields = json.loads(event)
    kind = fields.pop("type")
    if kind == "final":
        return Segment._parse(fields)
    return {"started": Started, "partial": Partial, "dropped": Dropped, "gap": Gap}[kind](**fields)
