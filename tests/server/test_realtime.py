"""Live transcription through the official client, with every event checked against its types."""

import base64

import numpy as np
import pytest
import soundfile
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from serving import PCM, WHISPER, WORDS, words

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
    with server.client.realtime.connect(extra_query={"intent": "transcription"}) as connection:
        assert until(connection, "session.created")[0].session.type == "transcription"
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


def test_without_turn_detection_a_commit_is_one_item_however_long(server):
    with server.client.realtime.connect(model="gpt-4o-transcribe") as connection:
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
