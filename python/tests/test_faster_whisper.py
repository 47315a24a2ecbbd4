"""Programs that were written for faster-whisper."""

import dataclasses

import numpy as np
import pytest
from conftest import CLIP, ROOT, WHISPER, has_the_words
from transcribe import IncompleteError, UnsupportedError
from transcribe.faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio, format_timestamp


@pytest.fixture(scope="module")
def model():
    return WhisperModel(str(WHISPER), device="cuda", compute_type="float16")


def joined(segments):
    return "".join(segment.text for segment in segments)


def test_the_language_is_known_before_the_segments_are_read(model):
    segments, info = model.transcribe(str(ROOT / "samples/german.flac"), beam_size=5)
    assert info.language == "de" and 0.5 < info.language_probability < 1
    assert sum(probability for _, probability in info.all_language_probs) == pytest.approx(1, abs=1e-3)
    first = dataclasses.asdict(next(segments))
    assert first["id"] == 1 and first["tokens"] and -1 < first["avg_logprob"] < 0 and first["words"] is None
    assert model.detect_language(decode_audio(CLIP))[0] == "en"


def test_words_join_up_to_their_segments(model):
    for clip in (CLIP, ROOT / "samples/chinese.flac"):
        segments = list(model.transcribe(clip, word_timestamps=True)[0])
        assert "".join(word.word for segment in segments for word in segment.words) == joined(segments) != ""


def test_hints_are_accepted(model):
    hints = {"batch_size": 16, "vad_parameters": {"min_silence_duration_ms": 500}, "temperature": [0.0, 0.2]}
    padded = [*decode_audio(CLIP), *[0.0] * 160_000]
    segments, info = BatchedInferencePipeline(model=model).transcribe(np.array(padded), **hints)
    assert has_the_words(joined(segments)) and 9 < info.duration_after_vad < info.duration - 9


def test_what_changes_the_result_is_honoured_or_refused(model):
    [late] = model.transcribe(CLIP, language="en", clip_timestamps="5.2", without_timestamps=True)[0]
    assert late.start >= 5.2 and "morning" not in late.text and late.text.endswith("to eat.")
    assert model.transcribe(ROOT / "samples/german.flac", task="translate")[1].transcription_options["translate"]
    with pytest.raises(IncompleteError):
        list(model.transcribe(CLIP, max_new_tokens=4)[0])
    for name, value in {"prefix": "So", "repetition_penalty": 1.2, "suppress_tokens": [], "task": "sing"}.items():
        with pytest.raises(UnsupportedError, match=name):
            model.transcribe(CLIP, **{name: value})
    with pytest.raises(TypeError, match="beams"):
        model.transcribe(CLIP, beams=2)


def test_stereo_is_split():
    left, right = decode_audio(ROOT / "tests/formats/clip.flac", split_stereo=True)
    assert left.dtype == "float32" and len(left) == len(right) == len(decode_audio(ROOT / "tests/formats/clip.flac"))


def test_an_array_may_be_reused_and_a_mistake_raises_at_once(model):
    samples = decode_audio(CLIP)
    segments, _ = model.transcribe(samples, language="en")
    samples[:] = 0
    assert has_the_words("".join(segment._asdict()["text"] for segment in segments))
    with pytest.raises(UnsupportedError, match="xx"):
        model.transcribe(samples, language="xx")
    assert [format_timestamp(62.5), format_timestamp(3600, decimal_marker=",")] == ["01:02.500", "01:00:00,000"]
