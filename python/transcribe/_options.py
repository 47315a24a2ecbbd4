"""What a caller can ask of a transcription."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict


class Options(TypedDict, total=False):
    """The keyword arguments of every way to transcribe. What a model cannot honour raises `UnsupportedError`."""

    language: str | None
    """The language that is spoken, such as `"de"`, `"German"` or `"en-US"`. `"zh-Hant"` chooses a script too."""
    possible_languages: Collection[str]
    """In place of `language`: the model must know them all, and Whisper detects no other."""
    chinese_script: Literal["simplified", "traditional"] | None
    translate: bool
    """Translate into English."""
    timestamps: Literal["auto", "none", "segment", "word"]
    vocabulary: Collection[str]
    """Names and terms to expect."""
    initial_prompt: str | None
    """For Whisper, text that the recording is taken to follow. For MOSS, its instruction."""
    prompt_every_window: bool
    condition_on_previous: bool
    """Give Whisper the transcript so far, which is slower."""
    beam_size: int
    """Up to 16; 1 is greedy. Without it, only unlikely text is searched for again with beams."""
    temperature: float
    diarize: bool
    """Label the speakers. Segments then come only at the end of the recording."""
    speakers: int | None
    """How many people speak, if you know. It implies `diarize`."""
    speaker_names: Sequence[str]
    """In the order in which they first speak. They imply `diarize`."""
    hide_speakers: bool
    separate_channels: bool
    """Transcribe each channel alone, as a speaker."""
    window: float | None
    """For MOSS, the longest single pass in seconds."""
    whole_window: bool
    """Have Whisper encode all the padding after short audio."""
    max_tokens: int | None
    """For each chunk. Text that this cuts short is incomplete."""
    context: int | None
    """The most decoder positions."""
    vad_sensitivity: float | None
    """How readily sound is taken for speech, from 0 to 1; 0.5 by default."""
    raw_tokens: bool
    plain: bool
    """The reference's greedy decode, with no cutting, retries or guards."""


def to_json(options: Mapping[str, Any]) -> str:
    """The library reads and checks them."""
    return json.dumps(options, default=_plain)


def _plain(value: Any) -> Any:
    """For NumPy's numbers and arrays, and for sets."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Collection) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"an option cannot be a {type(value).__name__}")
