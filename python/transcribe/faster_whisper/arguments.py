"""From the arguments of faster-whisper's `transcribe` to our options. Each is honoured, refused, or a hint."""

import logging
from collections.abc import Sequence
from typing import Any

from .._errors import UnsupportedError
from .._options import Options

WINDOW = 30
"""The seconds that Whisper takes at once."""

HINTS = {
    "batch_size",
    "best_of",
    "chunk_length",
    "compression_ratio_threshold",
    "hallucination_silence_threshold",
    "language_detection_segments",
    "language_detection_threshold",
    "log_prob_threshold",
    "multilingual",
    "no_speech_threshold",
    "patience",
    "prompt_reset_on_temperature",
    "vad_filter",
    "vad_parameters",
}
"""They tune faster-whisper's batches, VAD and retries, and we have our own."""

ONLY_DEFAULTS: dict[str, Any] = {
    "length_penalty": 1,
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "prefix": None,
    "suppress_blank": True,
    "suppress_tokens": [-1],
    "max_initial_timestamp": 1.0,
    "prepend_punctuations": "\"'“¿([{-",
    "append_punctuations": "\"'.。,，!！?？:：”)]}、",
}
"""Any other value would change the text in a way that we cannot."""


def to_options(
    *,
    language: str | None = None,
    task: str = "transcribe",
    beam_size: int | None = None,
    temperature: float | Sequence[float] = 0.0,
    condition_on_previous_text: bool = False,
    initial_prompt: str | None = None,
    hotwords: str | None = None,
    without_timestamps: bool = False,
    word_timestamps: bool = False,
    max_new_tokens: int | None = None,
    **others: Any,
) -> Options:
    check_others(others)
    if task not in ("transcribe", "translate"):
        raise UnsupportedError(f"task is 'transcribe' or 'translate', not {task!r}")
    if not isinstance(initial_prompt, str | None):
        raise UnsupportedError("initial_prompt can only be text")
    # The later temperatures are for retries.
    first_temperature = temperature[0] if hasattr(temperature, "__getitem__") else temperature
    return Options(
        language=language,
        translate=task == "translate",
        # faster-whisper too takes no beams when it samples.
        beam_size=0 if first_temperature > 0 else beam_size or 0,
        temperature=first_temperature,
        condition_on_previous=bool(condition_on_previous_text),
        # Its hotwords are a prompt for every window.
        initial_prompt=" ".join(filter(None, [hotwords, initial_prompt])) or None,
        prompt_every_window=bool(hotwords),
        timestamps="word" if word_timestamps else "none" if without_timestamps else "auto",
        max_tokens=max_new_tokens,
    )


def check_others(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if name == "vad_parameters" and value:
            check_vad(value if isinstance(value, dict) else vars(value))
        elif name in HINTS:
            logging.getLogger("transcribe").debug("%s is accepted as a hint, and has no effect", name)
        elif name not in ONLY_DEFAULTS:
            raise TypeError(f"transcribe() got an unexpected keyword argument {name!r}")
        elif (list(value) if isinstance(value, tuple) else value) != ONLY_DEFAULTS[name]:
            raise UnsupportedError(f"{name} can only be {ONLY_DEFAULTS[name]!r}")


def check_vad(parameters: dict[str, Any]) -> None:
    if parameters.get("max_speech_duration_s", WINDOW) < WINDOW:
        raise UnsupportedError(f"max_speech_duration_s cannot be less than {WINDOW}")
    logging.getLogger("transcribe").warning("vad_parameters have no effect: %s", ", ".join(parameters))


def clips(timestamps: str | Sequence[Any] | None, duration: float) -> list[tuple[float, float]]:
    """The spans that `clip_timestamps` names: as starts and ends in turn, or in dicts. The last end is optional."""
    if isinstance(timestamps, str):
        timestamps = [float(time) for time in timestamps.split(",") if timestamps]
    times: list[float] = []
    for item in timestamps or [0.0]:
        times += [item["start"], item["end"]] if isinstance(item, dict) else [float(item)]
    spans = list(zip(times[::2], [*times[1::2], max(duration, times[-1])], strict=False))
    if not all(0 <= start <= end for start, end in spans):
        raise UnsupportedError(f"clip_timestamps has a clip that ends before it starts: {spans}")
    return spans
