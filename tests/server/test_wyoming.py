"""Home Assistant's protocol, through its own package."""

import asyncio
import signal
import socket

import numpy as np
import pytest
import soundfile
from serving import GERMAN, MOONSHINE, PCM, WHISPER, WORDS, eventually, serve, words
from wyoming.asr import Transcribe, Transcript, TranscriptChunk
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong

MONO = {"rate": 16_000, "width": 2, "channels": 1}
ENGLISH = Transcribe(language="en")


async def send(client, audio, request=ENGLISH, form=MONO):
    for event in (request, AudioStart(**form)):
        await client.write_event(event.event())
    for start in range(0, len(audio), 2048):
        await client.write_event(AudioChunk(**form, audio=audio[start : start + 2048]).event())


async def until(client, *kinds):
    events = []
    while not events or events[-1].type not in kinds:
        events.append(await asyncio.wait_for(client.read_event(), 60))
    return events


async def finish(client):
    await client.write_event(AudioStop().event())
    return (await until(client, "transcript", "error"))[-1]


def talk_to(server, conversation):
    async def connected():
        async with AsyncClient.from_uri(server.wyoming) as client:
            return await conversation(client)

    return asyncio.run(connected())


def outcome(server, *args):
    async def conversation(client):
        await send(client, *args)
        return await finish(client)

    return talk_to(server, conversation)


def test_it_describes_the_models_that_can_stream(server):
    async def conversation(client):
        for event in (Event("unheard-of", payload=b"123"), Ping("there?").event(), Describe().event()):
            await client.write_event(event)
        return await until(client, "info")

    pong, info = talk_to(server, conversation)
    (program,) = Info.from_event(info).asr
    assert Pong.from_event(pong).text == "there?"
    assert program.installed and program.supports_transcript_streaming
    assert [(model.name, len(model.languages)) for model in program.models] == [(MOONSHINE, 1), (WHISPER, 99)]


def test_text_comes_before_the_audio_stops_and_a_connection_serves_again(server):
    async def conversation(client):
        for _ in range(2):
            await send(client, PCM[:40_000].tobytes())
            start, chunk, *_ = await until(client, "transcript-chunk")
            assert start.type == "transcript-start"
            await client.write_event(AudioChunk(**MONO, audio=PCM[40_000:].tobytes()).event())
            await client.write_event(AudioStop().event())
            *_, chunk, whole, _ = await until(client, "transcript-stop")
            transcript = Transcript.from_event(whole)
            assert (words(transcript.text), transcript.language) == (WORDS, "en")
            assert TranscriptChunk.from_event(chunk).text == transcript.text

    talk_to(server, conversation)


@pytest.mark.parametrize("asked", [Transcribe(), Transcribe(language="de-DE"), Transcribe(name=WHISPER)])
def test_german_finds_its_model(server, asked):
    transcript = Transcript.from_event(outcome(server, soundfile.read(GERMAN, dtype="int16")[0].tobytes(), asked))
    assert (words(transcript.text).split()[:2], transcript.language) == (["guten", "morgen"], "de")


def test_other_formats_names_and_silence(server):
    stereo = (np.repeat(np.repeat(PCM, 3), 2).astype("<i4") << 16).tobytes()
    assert words(outcome(server, stereo, ENGLISH, {"rate": 48_000, "width": 4, "channels": 2}).data["text"]) == WORDS
    assert "harbour" in outcome(server, PCM.tobytes()).data["text"]
    assert (
        "harbor" in outcome(server, PCM.tobytes(), Transcribe(language="en", transcript_names=["harbor"])).data["text"]
    )
    assert outcome(server, bytes(64_000)).data["text"] == outcome(server, b"").data["text"] == ""


@pytest.mark.parametrize(
    ("asked", "form", "cause"),
    [
        (Transcribe(name="nobody"), MONO, "no such model"),
        (Transcribe(name=MOONSHINE, language="de"), MONO, "does not know the language"),
        (Transcribe(name="miniature-moss"), MONO, "cannot stream"),
        (ENGLISH, MONO | {"width": 0}, "width"),
        (ENGLISH, MONO | {"rate": 0}, "rate"),
    ],
)
def test_a_refusal_names_its_cause_and_the_connection_goes_on(server, asked, form, cause):
    async def conversation(client):
        await send(client, PCM.tobytes(), asked, form)
        assert cause in Error.from_event(await finish(client)).text
        await send(client, PCM.tobytes())
        assert words((await finish(client)).data["text"]) == WORDS

    talk_to(server, conversation)


def test_speech_that_was_not_understood_is_an_error(server):
    german = soundfile.read(GERMAN, dtype="int16")[0].tobytes()
    assert Error.from_event(outcome(server, german)).code == "transcript_incomplete"


@pytest.mark.parametrize(
    "sent",
    [b"POST / HTTP/1.1\r\n", b'{"type": "audio-chunk", "payload_length": 99999999999}\n', b"[" * (1 << 20)],
    ids=["http", "payload", "line"],
)
def test_what_is_no_event_ends_the_connection(server, sent):
    with socket.create_connection(("127.0.0.1", int(server.wyoming.rpartition(":")[2])), timeout=20) as connection:
        connection.sendall(sent)
        assert b"no event could be read" in connection.makefile("rb").read()


def test_it_is_off_unless_asked_for_and_stays_on_loopback():
    with serve([MOONSHINE]) as server:
        assert server.request("/health")[0] == 200
        assert "tcp://" not in server.log.read_text()
    with serve([MOONSHINE], "--host=127.0.0.2", "--wyoming-port=0") as server:
        assert server.wyoming.startswith("tcp://127.0.0.1:")


def test_the_limits_hold_and_a_shutdown_waits_for_the_audio():
    with serve([MOONSHINE], "--wyoming-port=0", "--max-live=1", "--max-hours=0.004", "--max-upload-mb=1") as server:
        assert "longer than 14 s" in outcome(server, np.tile(PCM, 2).tobytes()).data["text"]
        wide = {"rate": 48_000, "width": 4, "channels": 2}
        assert "larger than 1 MB" in outcome(server, bytes(2_000_000), ENGLISH, wide).data["text"]

        async def hang_up(client):
            await send(client, PCM[:40_000].tobytes())
            await until(client, "transcript-start")
            assert (await asyncio.to_thread(outcome, server, b"")).data["code"] == "rate_limit_exceeded"

        talk_to(server, hang_up)
        eventually(lambda: server.metric("live_sessions") == 0)

        async def shut_down(client):
            await send(client, PCM[:40_000].tobytes())
            await until(client, "transcript-start")
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: "finishing" in server.log.read_text())
            await client.write_event(AudioChunk(**MONO, audio=PCM[40_000:].tobytes()).event())
            assert words((await finish(client)).data["text"]) == WORDS
            assert server.process.wait(20) == 0

        talk_to(server, shut_down)
