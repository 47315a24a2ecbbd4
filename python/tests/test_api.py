"""Inputs, results and errors."""

import io
import itertools
import json
import logging
import math
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import transcribe
from conftest import CLI, CLIP, MODELS, ROOT, TINY, WHISPER, has_the_words, run
from transcribe.faster_whisper import decode_audio


def test_every_kind_of_input_gives_the_same_words(model, pcm):
    floats = pcm / 32768
    at_44k = np.interp(np.arange(0, len(pcm), 16_000 / 44_100), np.arange(len(pcm)), floats)
    with CLIP.open("rb") as file:
        for audio in (CLIP, str(CLIP), CLIP.read_bytes(), file, (pcm, 16_000)):
            assert has_the_words(model.transcribe(audio).text)
    stereo = np.stack([floats, floats])
    for array in (pcm, pcm.astype(">i2"), pcm.astype(np.int32) << 16, floats, [*floats], stereo, stereo.T):
        assert has_the_words(model.transcribe(array, sample_rate=16_000).text)
    assert has_the_words(model.transcribe(at_44k.astype(np.float16), sample_rate=44_100).text)
    assert model.transcribe(np.zeros(0), sample_rate=8_000).text == ""
    compressed = ROOT / "tests/formats/clip.m4a"
    assert model.transcribe(compressed.read_bytes()).text == model.transcribe(compressed).text != ""


def test_a_long_array_is_not_copied(model, pcm):
    array = np.concatenate([pcm, np.zeros(16_000 * 600, np.int16)])
    tracemalloc.start()
    text = model.transcribe(array, sample_rate=16_000).text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert has_the_words(text) and peak < array.nbytes / 4


def test_each_format_is_the_command_lines(model):
    result = model.transcribe(CLIP, timestamps="word")
    assert result.segments[0].words[1].word == "morning"
    assert result.to("text", times=True).startswith("[00:00:00] The morning")
    assert max(len(line) for line in result.to("srt", line_length=20).splitlines() if "-->" not in line) <= 20
    for format in ("srt", "vtt", "text"):
        assert result.to(format).strip() == run(CLI, "-m", TINY, CLIP, "--format", format).stdout.strip()
    printed = json.loads(run(CLI, "-m", TINY, CLIP, "--format=json", "--timestamps=word").stdout)
    assert json.loads(result.to("json")) | {"file": str(CLIP)} == printed
    assert pickle.loads(pickle.dumps(result)) == result
    result.segments[0].text = "<script>"
    assert "&lt;script&gt;" in result._repr_html_()


@pytest.mark.parametrize(
    ("audio", "options", "error", "message"),
    [
        ("missing.wav", {}, transcribe.AudioError, "missing.wav"),
        (b"", {}, transcribe.AudioError, "empty"),
        (io.StringIO("x"), {}, TypeError, "'rb'"),
        (memoryview(bytes(99)), {"sample_rate": 8_000}, TypeError, "frombuffer"),
        (None, {}, TypeError, "NoneType"),
        (np.zeros(9), {}, TypeError, "sample_rate"),
        (np.zeros(9, np.int64), {"sample_rate": 8_000}, TypeError, "int64"),
        (np.zeros((80, 300)), {"sample_rate": 8_000}, transcribe.AudioError, "channels"),
        (CLIP, {"sample_rate": 8_000}, TypeError, "sample_rate"),
        (CLIP, {"track": 2}, transcribe.Error, "track"),
        (CLIP, {"beams": 2}, transcribe.UnsupportedError, "beams"),
        (CLIP, {"vocabulary": "Ann"}, transcribe.UnsupportedError, "vocabulary"),
        (CLIP, {"translate": True}, transcribe.UnsupportedError, "cannot translate"),
    ],
)
def test_a_mistake_is_named(model, audio, options, error, message):
    with pytest.raises(error, match=message):
        model.transcribe(audio, **options)


def test_an_incomplete_result_raises_with_its_text(model):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 200_000:
                raise OSError("unplugged")
            return super().read(min(size, 50_000))

    with pytest.raises(transcribe.IncompleteError, match="unplugged") as raised:
        model.transcribe(Failing(CLIP.read_bytes()))
    assert pickle.loads(pickle.dumps(raised.value)).text.startswith("The morning train")
    segments = model.segments(CLIP.read_bytes()[:200_000])
    assert next(segments).text.startswith("The morning train")
    with pytest.raises(transcribe.IncompleteError) as raised:
        list(segments)
    assert raised.value.result.gaps[0].kind == "damaged"


def test_a_batch_keeps_its_order_and_goes_past_errors_on_request(model, pcm):
    inputs = [CLIP, "missing.wav", (pcm[:30_000], 16_000), CLIP.read_bytes()[:200_000], CLIP]
    results = [*model.transcribe_all(iter(inputs), return_exceptions=True)]
    kinds = ["Transcript", "AudioError", "Transcript", "IncompleteError", "Transcript"]
    assert [type(result).__name__ for result in results] == kinds
    assert results[0] == results[4] == model.transcribe(CLIP) and results[2].duration == 1.875
    results = model.transcribe_all(inputs)
    assert has_the_words(next(results).text)
    with pytest.raises(transcribe.AudioError):
        next(results)


def test_a_generator_may_be_endless_reuse_its_buffer_or_fail(model, pcm):
    def refilled():
        buffer = np.zeros_like(pcm)
        for _ in range(3):
            buffer[:] = pcm
            yield buffer
            buffer[:] = 0
        raise KeyError("the source failed")

    results = model.transcribe_all(refilled(), sample_rate=16_000)
    assert all(has_the_words(next(results).text) for _ in range(3))
    with pytest.raises(KeyError):
        next(results)
    assert has_the_words(next(model.transcribe_all(itertools.repeat(CLIP))).text)


def test_a_stream_gives_partials_and_then_segments(model, pcm):
    with model.stream() as stream:
        events = [event for block in np.array_split(pcm, 100) for event in stream.feed(block)] + stream.finish()
    assert {transcribe.Started, transcribe.Partial} < {type(event) for event in events}
    assert has_the_words(" ".join(event.text for event in events if isinstance(event, transcribe.Segment)))
    with pytest.raises(transcribe.Error, match="closed"):
        stream.feed(pcm)
    quiet = model.stream(partial_interval=math.inf)
    assert not any(isinstance(event, transcribe.Partial) for event in quiet.feed(pcm) + quiet.finish())


def test_threads_share_a_model_and_it_pickles_by_name(model):
    with ThreadPoolExecutor(6) as pool:
        assert all(has_the_words(result.text) for result in pool.map(model.transcribe, [CLIP] * 12))
    pickled = pickle.dumps(model)
    assert len(pickled) < 1_000 and has_the_words(pickle.loads(pickled).transcribe(CLIP).text)


def test_notices_are_logged_and_a_bar_shows_only_on_request(caplog, capfd):
    model = transcribe.Model(WHISPER)
    with caplog.at_level(logging.WARNING, "transcribe"):
        model.transcribe(CLIP, initial_prompt="harbour " * 500, language="en", plain=True)
    assert "prompt" in caplog.text and capfd.readouterr() == ("", "")
    model.transcribe(CLIP, progress=True)
    assert "100%" in capfd.readouterr().err


def test_importing_it_leaves_numpy_alone():
    assert run(sys.executable, "-c", "import sys, transcribe; sys.exit('numpy' in sys.modules)").returncode == 0


def test_speakers_are_labelled_and_named_and_outlast_pickling(tmp_path):
    clips = [CLIP, ROOT / "tests/miniature-moss/c.flac"]
    talk = np.concatenate([decode_audio(clip) for clip in clips]), 16_000
    model = transcribe.Model(TINY, speaker_model=MODELS / "campplus-F16.gguf")
    result = pickle.loads(pickle.dumps(model)).transcribe(talk, speaker_names=["<Ann>"])
    assert [(s.speaker, s.speaker_name) for s in result.segments] == [(1, "<Ann>"), (2, None)]
    assert result.to("text").startswith("<Ann>: The morning") and "&lt;Ann&gt;: The" in result._repr_html_()
    assert [s.speaker for s in model.segments(talk, diarize=True)] == [1, 2]
    assert {s.speaker for s in model.transcribe(talk).segments} == {None}
    with pytest.raises(transcribe.UnsupportedError, match="a stream cannot be diarized"):
        model.stream(diarize=True)
    with pytest.raises(transcribe.ModelError, match="campplus_cn_en_common.pt is not downloaded"):
        transcribe.Model(TINY, cache=tmp_path, offline=True).transcribe(talk, diarize=True)
