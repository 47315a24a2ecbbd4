"""Live transcription through the official client, with every event checked against its types."""

import base64

import numpy as np
import pytest
import soundfile
from openai.types.realtime import RealtimeServerEvent, RealtimeTranscriptionSessionCreateResponse
from pydantic import TypeAdapter
from serving import GERMAN, MOONSHINE, MURMUR, PCM, WHISPER, WORDS, words

EVENTS = TypeAdapter(RealtimeServerEvent)
PCM_24K = np.fft.irfft(np.fft.rfft(PCM), len(PCM) * 3 // 2).astype("<i2").tobytes()


def until(connection, ending):
    events = []
    while not events or not events[-1].type.endswith(ending):
        events.append(EVENTS.validate_json(connection.recv_bytes()))
    return events


def speak(connection, audio, step=3841):
    """An odd step splits samples between events."""
    for start in range(0, len(audio), step):
        connection.input_audio_buffer.append(audio=base64.b64encode(audio[start : start + step]).decode())


def transcripts(events):
    done = [event for event in events if event.type.endswith("completed")]
    for item in done:
        assert (
            "".join(e.delta for e in events if e.type.endswith("delta") and e.item_id == item.item_id)
            == item.transcript
        )
    return [item.transcript for item in done]


def test_pauses_end_turns(server):
    with server.client.realtime.connect(model=MOONSHINE, extra_query={"intent": "transcription"}) as connection:
        session = until(connection, "session.created")[0].session
        assert RealtimeTranscriptionSessionCreateResponse.model_validate(session.to_dict()).id.startswith("sess_")
        assert session.object == "realtime.transcription_session"
        speak(connection, bytes(96_000) + PCM_24K + bytes(96_000))
        connection.input_audio_buffer.clear()
        events = until(connection, "cleared")
    assert words(" ".join(transcripts(events))) == WORDS
    # The first word starts at 2.2 s. As OpenAI's does, the time includes a lead-in, here of 0.4 s.
    assert abs(events[0].audio_start_ms - 1790) < 50
    kinds = [event.type.rpartition(".")[2] for event in events]
    assert (
        kinds.count("delta")
        > 2 * kinds.count("completed")
        == 2 * kinds.count("speech_stopped")
        == 2 * kinds.count("committed")
    )


def heard(server, samples, model=MOONSHINE, **settings):
    """All events, from the session's update on, for 16 kHz audio that is never committed."""
    with server.client.realtime.connect(model=model) as connection:
        settings["format"] = {"type": "audio/pcm", "rate": 16_000}
        connection.send({"type": "session.update", "session": {"audio": {"input": settings}}})
        # The client's types allow no other rate than 24 kHz.
        while b"session.updated" not in connection.recv_bytes():
            pass
        speak(connection, samples.tobytes(), step=100_000)
        connection.input_audio_buffer.clear()
        return until(connection, "cleared")


def silence(seconds):
    return np.zeros(int(seconds * 16_000), np.int16)


def test_the_silences_duration_ends_a_turn_however_long_that_is(server):
    def turns(samples, milliseconds):
        detection = {"type": "server_vad", "silence_duration_ms": milliseconds}
        events = heard(server, np.concatenate([samples, silence(4)]), turn_detection=detection)
        assert sum(e.type.endswith("started") for e in events) == sum(e.type.endswith("stopped") for e in events)
        return [words(text) for text in transcripts(events)]

    sentence = np.concatenate([PCM[:47_000], silence(0.4)])
    assert [len(turns(np.tile(sentence, 2), milliseconds)) for milliseconds in (250, 1000)] == [2, 1]
    assert turns(np.concatenate([PCM, silence(1.5), PCM]), 3000) == [f"{WORDS} {WORDS}"]


def test_the_prefixs_padding_moves_a_turns_start_and_costs_no_word(server):
    def start(milliseconds):
        detection = {"type": "server_vad", "prefix_padding_ms": milliseconds}
        events = heard(server, np.concatenate([silence(5), PCM[:47_000], silence(1)]), turn_detection=detection)
        assert words(transcripts(events)[0]) == "the morning train left the station at seven"
        return events[0].audio_start_ms

    starts = [start(milliseconds) for milliseconds in (0, 300, 1500)]
    assert 5100 < starts[0] < 5300
    assert starts[1:] == [starts[0] - 300, starts[0] - 1500]


def test_a_higher_threshold_passes_over_unclear_speech(server):
    def starts(threshold):
        detection = {"type": "server_vad", "threshold": threshold}
        events = heard(server, np.concatenate([MURMUR, silence(3)]), turn_detection=detection)
        return sum(event.type.endswith("started") for event in events)

    assert starts(0.5) > starts(1) == 0


@pytest.mark.parametrize(("languages", "detected"), [(["de"], "de"), (["en", "de"], "de"), (["nl"], "nl")])
def test_languages_choose_the_model_and_the_language(server, languages, detected):
    german = np.concatenate([soundfile.read(GERMAN, dtype="int16")[0][:48_000], silence(1)])
    events = heard(server, german, "gpt-transcribe", transcription={"languages": languages})
    assert {event.languages[0].code for event in events if event.type.endswith("completed")} == {detected}


def test_gpt_live_transcribe_detects_turns_only_when_asked(server):
    samples = np.concatenate([PCM[:47_000], silence(2)])
    english = {"languages": ["en"]}
    live = english | {"model": "gpt-live-transcribe"}
    assert not transcripts(heard(server, samples, "gpt-live-transcribe", transcription=english))
    assert not transcripts(heard(server, samples, "whisper-1", transcription=live))
    assert transcripts(heard(server, samples, "whisper-1", transcription=live, turn_detection={"type": "server_vad"}))


def test_without_turn_detection_a_commit_is_one_item_however_long(server):
    with server.client.realtime.connect(model=MOONSHINE) as connection:
        connection.session.update(session={"type": "transcription", "audio": {"input": {"turn_detection": None}}})
        until(connection, "session.updated")
        speak(connection, PCM_24K * 3, step=100_000)
        connection.input_audio_buffer.commit()
        assert [words(text) for text in transcripts(until(connection, "completed"))] == [" ".join([WORDS] * 3)]
        connection.input_audio_buffer.commit()
        assert transcripts(until(connection, "completed")) == [""]


def test_another_model_and_the_telephones_format(server, tmp_path):
    soundfile.write(
        tmp_path / "ulaw", np.fft.irfft(np.fft.rfft(PCM[:47_000] / 65536), 23_500), 8000, "ULAW", format="RAW"
    )
    with server.client.realtime.connect(model="whisper-1") as connection:
        settings = {"format": {"type": "audio/pcmu"}, "transcription": {"model": WHISPER, "language": "en"}}
        connection.session.update(session={"type": "transcription", "audio": {"input": settings}})
        assert until(connection, "session.updated")[-1].session.audio.input.transcription.model == WHISPER
        speak(connection, (tmp_path / "ulaw").read_bytes())
        connection.input_audio_buffer.commit()
        assert words(transcripts(until(connection, "completed"))[0]).endswith("the station at seven")


@pytest.mark.parametrize(
    "event",
    [
        {"type": "response.create"},
        {"type": "input_audio_buffer.append", "audio": "not base64!"},
        {"type": "session.update", "session": {"audio": 3}},
        {"type": "session.update", "session": {"include": ["item.input_audio_transcription.logprobs"]}},
        {"type": "session.update", "session": {"audio": {"input": {"noise_reduction": {"type": "far_field"}}}}},
        {"type": "session.update", "session": {"audio": {"input": {"turn_detection": {"type": "semantic_vad"}}}}},
        {"type": "session.update", "session": {"audio": {"input": {"turn_detection": {"silence_duration_ms": 9}}}}},
        {"type": "session.update", "session": {"input_audio_format": "g711_ulaw"}},
        {"type": "session.update", "session": {"audio": {"input": {"transcription": "x", "format": {"rate": 1}}}}},
        {"type": "session.update", "session": {"audio": {"input": {"transcription": {"model": "miniature-moss"}}}}},
    ],
)
def test_a_bad_event_gets_an_error_and_the_session_goes_on(server, event):
    with server.client.realtime.connect(model="whisper-1") as connection:
        connection.send(event | {"event_id": "mine"})
        assert until(connection, "error")[-1].error.event_id == "mine"
        connection.input_audio_buffer.clear()
        until(connection, "cleared")


def test_times_go_on_after_a_clear(server):
    with server.client.realtime.connect(model="whisper-1") as connection:
        speak(connection, bytes(5 * 48_000))
        connection.input_audio_buffer.clear()
        speak(connection, PCM_24K[:144_000])
        connection.input_audio_buffer.commit()
        assert 5 <= until(connection, "completed")[-1].segments[0]["start"] < 5.3
