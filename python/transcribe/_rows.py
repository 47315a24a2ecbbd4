"""A recording's outcome as a row of an Arrow table."""

from typing import Any

import pyarrow as pa

from ._errors import Error, IncompleteError
from ._transcript import Segment, Transcript

_TIMES = [("start", pa.float64()), ("end", pa.float64())]
_SEGMENT = pa.struct([*_TIMES, ("text", pa.string()), ("speaker", pa.string()), ("language", pa.string())])
_WORD = pa.struct([*_TIMES, ("word", pa.string()), ("confidence", pa.float64()), ("speaker", pa.string())])
_GAP = pa.struct([*_TIMES, ("kind", pa.string()), ("reason", pa.string())])

SCHEMA = pa.schema(
    [
        ("text", pa.string()),
        ("duration", pa.float64()),
        ("complete", pa.bool_()),
        ("error", pa.string()),
        ("language", pa.string()),
        ("segments", pa.list_(_SEGMENT)),
        ("words", pa.list_(_WORD)),
        ("speakers", pa.list_(pa.string())),
        ("gaps", pa.list_(_GAP)),
    ]
)


def row_of(outcome: Transcript | Error) -> dict[str, Any]:
    """What is left out is null."""
    if isinstance(outcome, Transcript):
        return _columns(outcome) | {"complete": True}
    partial = _columns(outcome.result) if isinstance(outcome, IncompleteError) else {}
    return partial | {"complete": False, "error": str(outcome)}


def _columns(transcript: Transcript) -> dict[str, Any]:
    segments = transcript.segments
    return {
        "text": transcript.text,
        "duration": transcript.duration,
        "language": transcript.language,
        "segments": [_fields(segment, _SEGMENT, segment) for segment in segments],
        "words": [_fields(word, _WORD, segment) for segment in segments for word in segment.words],
        "speakers": list(dict.fromkeys(filter(None, map(Segment._label, segments)))),
        "gaps": [_fields(gap, _GAP, None) for gap in transcript.gaps],
    }


def _fields(item: object, struct: pa.StructType, speaking: Segment | None) -> dict[str, Any]:
    speaker = speaking and speaking._label()
    return {name: speaker if name == "speaker" else getattr(item, name) for name in struct.names}
