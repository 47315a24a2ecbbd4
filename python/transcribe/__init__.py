"""Speech to text on your own machine.

>>> import transcribe
>>> transcribe.Model("moonshine-tiny").transcribe("talk.m4a").text

Notices go to the logger `transcribe`.
"""

from ._audio import AudioInput
from ._errors import AudioError, Error, IncompleteError, ModelError, OutOfMemoryError, UnsupportedError
from ._model import Model
from ._native import VERSION
from ._options import Options
from ._stream import Dropped, Partial, Started, Stream, StreamEvent
from ._transcript import Decoding, Gap, Segment, Transcript, Word

__version__ = VERSION
__all__ = [
    "AudioError",
    "AudioInput",
    "Decoding",
    "Dropped",
    "Error",
    "Gap",
    "IncompleteError",
    "Model",
    "ModelError",
    "Options",
    "OutOfMemoryError",
    "Partial",
    "Segment",
    "Started",
    "Stream",
    "StreamEvent",
    "Transcript",
    "UnsupportedError",
    "Word",
]
