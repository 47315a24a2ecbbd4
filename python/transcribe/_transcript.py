"""The result of a transcription. Times are seconds from the start of the recording."""

import html
import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from . import _native


@dataclass(slots=True)
class Word:
    """A word with its punctuation, and the probability that the model gave it."""

    word: str
    start: float
    end: float
    confidence: float


@dataclass(slots=True)
class Decoding:
    """How a segment was decoded. `language_probs` is empty unless Whisper has detected the language."""

    tokens: list[int]
    mean_log_prob: float
    no_speech: float
    temperature: float
    language_probs: dict[str, float]


@dataclass(slots=True)
class Segment:
    """A stretch of speech. It has `words` only with `timestamps="word"`; speakers count from 1."""

    start: float
    end: float
    text: str
    speaker: int | None = None
    language: str | None = None
    words: list[Word] = field(default_factory=list, repr=False)
    decoding: Decoding | None = field(default=None, repr=False, compare=False)
    speaker_name: str | None = None

    def _label(self) -> str | None:
        return (self.speaker_name or f"S{self.speaker}") if self.speaker else None

    def _labelled_text(self) -> str:
        return f"{self._label()}: {self.text}" if self.speaker else self.text

    @classmethod
    def _parse(cls, fields: dict[str, Any]) -> Self:
        words = [Word(**word) for word in fields.pop("words", [])]
        decoding = fields.pop("decoding", None)
        return cls(**fields, words=words, decoding=decoding and Decoding(**decoding))


@dataclass(slots=True)
class Gap:
    """A stretch whose speech may be missing. `kind` is for programs, such as `"damaged"`, and `reason` for people."""

    start: float
    end: float
    kind: str
    reason: str

    def __str__(self) -> str:
        return f"from {self.start:.2f} s to {self.end:.2f} s, {self.reason}"


@dataclass(slots=True)
class Transcript:
    """What was said in a recording. It has `gaps` only within an `IncompleteError`, and `raw_text` from MOSS."""

    text: str
    language: str | None
    duration: float
    segments: list[Segment] = field(repr=False)
    gaps: list[Gap] = field(default_factory=list)
    raw_text: str | None = field(default=None, repr=False)

    def to(
        self,
        format: Literal["text", "txt", "json", "srt", "vtt", "tsv", "rttm"],
        *,
        line_length: int | None = None,
        line_count: int | None = None,
        times: bool = False,
    ) -> str:
        """The transcript as the command line writes it. Subtitles are timed best with `timestamps="word"`.

        Args:
            line_length: For subtitles; by default 42, or 16 in Chinese and 13 in Japanese.
            line_count: For subtitles, up to 3; by default 2.
            times: For text, start each paragraph with its time.
        """
        return _native.render(json.dumps(self, default=_fields), format, line_length, line_count, times)

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        rows = [(s.start, html.escape(s._labelled_text())) for s in self.segments]
        rows += [(gap.start, f"<b>Missing {html.escape(str(gap))}</b>") for gap in self.gaps]
        row = '<tr><td>{}:{:02}</td><td style="text-align: start" dir="auto">{}</td></tr>'
        body = "".join(row.format(*divmod(int(start), 60), text) for start, text in sorted(rows, key=lambda r: r[0]))
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>' if rows else "<i>No speech</i>"

    @classmethod
    def _parse(cls, fields: dict[str, Any]) -> Self:
        segments = [Segment._parse(segment) for segment in fields.pop("segments")]
        gaps = [Gap(**gap) for gap in fields.pop("gaps", [])]
        return cls(**fields, segments=segments, gaps=gaps)


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__slots__ if name != "decoding"}
