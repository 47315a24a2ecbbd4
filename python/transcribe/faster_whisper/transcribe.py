"""`WhisperModel`, `BatchedInferencePipeline` and their results."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from .. import _native, _transcript
from .._audio import open_audio
from .._errors import UnsupportedError
from .._model import Model
from .._options import Options, to_json
from .arguments import clips, to_options
from .audio import SAMPLE_RATE, decode_audio
from .utils import our_name

FRAMES_PER_SECOND = 100
UNSPACED_LANGUAGES = {"zh", "ja", "th", "lo", "my", "yue"}
MODEL_HINTS = {"max_queued_batches", "flash_attention", "tensor_parallel"}


@dataclass
class Word:
    """A word, with the space before it."""

    start: float
    end: float
    word: str
    probability: float

    _asdict = asdict


@dataclass
class Segment:
    """A stretch of speech. `seek` is its start in hundredths of a second."""

    id: int
    seek: int
    start: float
    end: float
    text: str
    tokens: list[int]
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] | None
    temperature: float | None

    _asdict = asdict


@dataclass
class TranscriptionInfo:
    """The language is that of the first speech, and `None` if there is none."""

    language: str | None
    language_probability: float
    duration: float
    duration_after_vad: float
    all_language_probs: list[tuple[str, float]] | None
    transcription_options: Options
    vad_options: Any


class WhisperModel:
    """A Whisper model."""

    def __init__(
        self,
        model_size_or_path: str | os.PathLike[str],
        device: str = "auto",
        device_index: int | list[int] = 0,
        compute_type: str = "default",
        cpu_threads: int = 0,
        num_workers: int = 1,
        download_root: str | None = None,
        local_files_only: bool = False,
        files: None = None,
        revision: str | None = None,
        use_auth_token: str | bool | None = None,
        **model_kwargs: Any,
    ) -> None:
        """Takes a size such as `small` or `turbo`, or any other name that `transcribe.Model` does."""
        if files is not None:
            raise UnsupportedError("files is not supported; name a GGUF file or a checkpoint's folder")
        if unknown := model_kwargs.keys() - MODEL_HINTS:
            raise TypeError(f"WhisperModel() got an unexpected keyword argument {min(unknown)!r}")
        if device not in ("auto", "cpu", "cuda"):
            raise UnsupportedError(f"device is 'auto', 'cpu' or 'cuda', not {device!r}")
        self.model = Model(
            our_name(model_size_or_path, revision),
            threads=cpu_threads * num_workers,
            backend="cpu" if device == "cpu" else "auto",
            device=_gpu(device_index) if device == "cuda" else None,
            cache=download_root,
            token=use_auth_token if isinstance(use_auth_token, str) else None,
            offline=local_files_only,
        )

    @property
    def supported_languages(self) -> list[str]:
        """The codes of the languages that it knows."""
        return self.model.languages

    def transcribe(
        self,
        audio: str | os.PathLike[str] | BinaryIO | np.ndarray,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int | None = None,
        *,
        clip_timestamps: str | Sequence[Any] | None = None,
        **arguments: Any,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """Transcribes a file, or samples at 16 kHz. If any speech is missing, `IncompleteError` ends the segments."""
        options = to_options(language=language, task=task, beam_size=beam_size, **arguments)
        self.model._session().check(to_json(options))
        # The caller may reuse its array before it reads the segments.
        samples = audio.copy() if isinstance(audio, np.ndarray) else decode_audio(audio)
        if samples.ndim != 1:
            raise UnsupportedError(f"audio is one axis of samples, not the shape {samples.shape}")
        duration = len(samples) / SAMPLE_RATE
        spans = clips(clip_timestamps, duration)
        segments = self._segments(samples, spans, log_progress, options)

        language_probs = None
        if language is None and len(self.supported_languages) == 1:
            [language] = self.supported_languages
        if language is None:
            first = list(islice(segments, 1))
            segments = chain(first, segments)
            for _, segment in first:
                language = segment.language
                probs = segment.decoding.language_probs if segment.decoding else {}
                language_probs = sorted(probs.items(), key=lambda pair: -pair[1]) or None
        is_filtered = arguments.get("vad_filter")
        speech = open_audio(samples, SAMPLE_RATE, None, borrows=True).speech_duration() if is_filtered else duration
        info = TranscriptionInfo(
            language=language,
            language_probability=dict(language_probs or [(language, 1.0)])[language] if language else 0.0,
            duration=duration,
            duration_after_vad=speech,
            all_language_probs=language_probs,
            transcription_options=options,
            vad_options=arguments.get("vad_parameters"),
        )
        return (_convert(number, *placed, options) for number, placed in enumerate(segments, 1)), info

    def detect_language(self, audio: np.ndarray, **hints: Any) -> tuple[str | None, float, list[tuple[str, float]]]:
        """The language of the first speech, its probability, and those of all the languages."""
        _, info = WhisperModel.transcribe(self, audio, **hints)
        return info.language, info.language_probability, info.all_language_probs or []

    def _segments(
        self, samples: np.ndarray, spans: list[tuple[float, float]], progress: bool, options: Options
    ) -> Iterator[tuple[float, _transcript.Segment]]:
        """Each segment, after the start of its clip."""
        for start, end in spans:
            clip = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
            for segment in self.model._segments(open_audio(clip, SAMPLE_RATE, None, borrows=True), progress, options):
                yield start, segment


class BatchedInferencePipeline:
    """The same as its model, which always decodes a recording's chunks together."""

    def __init__(self, model: WhisperModel) -> None:
        self.model = model

    def transcribe(self, *args: Any, **arguments: Any) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """See `WhisperModel.transcribe`."""
        arguments.setdefault("vad_filter", True)
        return self.model.transcribe(*args, **arguments)


def _gpu(index: int | list[int]) -> int | None:
    """Our number for a GPU, or `None` if there is no GPU at all."""
    if len(_native.devices()) == 1:
        logging.getLogger("transcribe").warning("running on the CPU: this build or this machine has no CUDA device")
        return None
    return 1 + (index if isinstance(index, int) else index[0])


def _convert(number: int, offset: float, segment: _transcript.Segment, options: Options) -> Segment:
    assert segment.decoding is not None
    text = segment.text if segment.language in UNSPACED_LANGUAGES else f" {segment.text}"
    words = []
    position = 0
    for word in segment.words:
        found = text.find(word.word, position)
        space = " " if found > position or found < 0 else ""
        position = max(position, found + len(word.word))
        words.append(Word(offset + word.start, offset + word.end, space + word.word, word.confidence))
    return Segment(
        id=number,
        seek=int((offset + segment.start) * FRAMES_PER_SECOND),
        start=offset + segment.start,
        end=offset + segment.end,
        text=text,
        tokens=segment.decoding.tokens,
        avg_logprob=segment.decoding.mean_log_prob,
        compression_ratio=_native.compression_ratio(segment.text),
        no_speech_prob=segment.decoding.no_speech,
        words=words if options["timestamps"] == "word" else None,
        temperature=segment.decoding.temperature,
    )
