"""The suites for the server: its overhead, its fairness, and a long run of mixed load."""

import asyncio
import base64
import io
import json
import logging
import os
import random
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import soundfile
from recordings import RATE, clips_near, joined_chapters, looped_chapters
from runners import Runners
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect
from wer import read_manifest
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient

TINY, URL = "moonshine-tiny-Q8_0", "/v1/audio/transcriptions"


@contextmanager
def serve(runners: Runners, models: list[str], *flags: str) -> Iterator[tuple[httpx.Client, int]]:
    """A client, and the server's process id."""
    command = [str(runners.cli), "serve", "-q", "--port=0", f"--threads={runners.threads}", *flags]
    command += [f"--model={runners.gguf(model)}" for model in models]
    with tempfile.TemporaryDirectory() as spool:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": spool}) as server:
            assert server.stderr
            try:
                with httpx.Client(base_url=server.stderr.readline().split()[-1], timeout=600) as client:
                    yield client, server.pid
            finally:
                server.terminate()
        assert not os.listdir(spool), "a temporary file was left"


def wav(pcm: np.ndarray) -> bytes:
    soundfile.write(file := io.BytesIO(), pcm, RATE, format="WAV")
    return file.getvalue()


def times_ms(action: Callable[[], httpx.Response], count: int, pause: float = 0) -> list[float]:
    def once() -> float:
        time.sleep(pause)
        started = time.perf_counter()
        action().raise_for_status()
        return 1000 * (time.perf_counter() - started)

    return [once() for _ in range(count)]


def server(runners: Runners, speech: Path) -> None:
    files, clip = read_manifest(speech / "test-clean.tsv"), next(iter(clips_near(speech, 11)))
    medium = wav(soundfile.read(clip)[0])
    with serve(runners, [TINY]) as (client, _):

        def post(audio: bytes) -> httpx.Response:
            return client.post(URL, files={"file": audio})

        pairs = [
            (statistics.median(times_ms(lambda: post(medium), 21)), runners.ours(TINY, [clip], repeat=21).total_ms)
            for _ in range(5)
        ]
        print("\nOne request of 11 s: {:.1f} ms; the library call: {:.1f} ms".format(*np.median(pairs, axis=0)))
        started = time.perf_counter()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda file: post(file.read_bytes()).raise_for_status(), files))
        served, batched = time.perf_counter() - started, runners.ours_batched(TINY, files).total_ms / 1000
        print(f"test-clean from 16 clients: {served:.2f} s; the command line's batch: {batched:.2f} s")


def fairness(runners: Runners, speech: Path) -> None:
    """How long a short clip takes alone, and while an hour's recording runs."""
    short = wav(soundfile.read(next(iter(clips_near(speech, 3))))[0])
    hour = next(iter(looped_chapters(speech, runners.scratch, 3600))).read_bytes()
    print("\n| A 3 s clip on | Beside an hour on | Alone, ms | Median | Slowest | `/health`, slowest |")
    print("|---|---|--:|--:|--:|--:|")
    for own, other in (
        ("moonshine-tiny", "moonshine-tiny"),
        ("whisper-tiny", "whisper-tiny"),
        ("whisper-small", "whisper-small"),
        ("moonshine-tiny", "whisper-small"),
        ("moonshine-tiny", "random-moss-full"),
    ):
        with serve(runners, [f"{model}-Q8_0" for model in sorted({own, other})]) as (client, _):
            post_short = partial(client.post, URL, files={"file": short}, data={"model": own})
            # The pause leaves the hour at least half of the time; with less, it would claim its share.
            pause = max(0.1, 1.2 * times_ms(post_short, 2)[1] / 1000)
            alone = statistics.median(times_ms(post_short, 9, pause))
            with client.stream("POST", URL, files={"file": hour}, data={"model": other, "stream": "true"}):
                beside = times_ms(post_short, 20, pause)
                health = times_ms(partial(client.get, "/health"), 20, 0.02)
        times = f"{alone:.0f} | {statistics.median(beside):.0f} | {max(beside):.0f} | {max(health):.0f}"
        print(f"| {own} | {other} | {times} |", flush=True)


def upload(client: httpx.Client, audio: bytes, form: dict[str, str], hangs_up: bool) -> str:
    status = "closed"
    request = client.stream("POST", URL, files={"file": audio}, data=form, timeout=0.3 if hangs_up else 600)
    with suppress(httpx.TransportError), request as response:
        status = str(response.status_code)
        if not hangs_up:
            response.read()
    return status


def realtime(client: httpx.Client, pcm: bytes, model: str, hangs_up: bool) -> str:
    try:
        with connect(f"ws://{client.base_url.netloc.decode()}/v1/realtime?model={model}") as session:
            settings = {"format": {"rate": RATE}, "turn_detection": None}
            session.send(json.dumps({"type": "session.update", "session": {"audio": {"input": settings}}}))
            session.send(json.dumps({"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()}))
            if hangs_up:
                session.socket.shutdown(socket.SHUT_RDWR)
                return "closed"
            session.send(json.dumps({"type": "input_audio_buffer.commit"}))
            kinds = (json.loads(message)["type"].rpartition(".")[2] for message in session)
            return next(kind for kind in kinds if kind in ("completed", "failed", "error"))
    except InvalidStatus as refusal:
        return str(refusal.response.status_code)


async def wyoming(port: int, pcm: bytes, model: str, hangs_up: bool) -> str:
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Transcribe(name=model).event())
        for start in range(0, len(pcm), 2048):
            await client.write_event(AudioChunk(RATE, 2, 1, pcm[start : start + 2048]).event())
        if hangs_up:
            return "closed"
        await client.write_event(AudioStop().event())
        while event := await client.read_event():
            if event.type in ("transcript", "error"):
                return str(event.data.get("code", event.type))
    return "lost"


def soak(runners: Runners, speech: Path, minutes: float = 10) -> None:
    files = [file.read_bytes() for file in read_manifest(speech / "test-clean.tsv")]
    long = next(iter(joined_chapters(speech, runners.scratch))).read_bytes()
    outcomes = Counter[str]()
    # The client logs each of its own hang-ups as an error.
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    limits = ("--max-upload-mb=20", "--max-requests=5", "--max-live=4", f"--wyoming-port={port}")
    with serve(runners, [TINY, "whisper-tiny-Q8_0"], *limits) as (client, pid):
        end = time.monotonic() + 60 * minutes

        def request(dice: random.Random) -> str:
            file = dice.choice(files)
            model = dice.choices(["moonshine-tiny", "whisper-tiny"], [5, 1])[0]
            hangs_up = dice.random() < 0.1
            kind = dice.choices(["good", "cut", "noise", "large", "realtime", "wyoming"], [12, 2, 2, 1, 3, 4])[0]
            pcm = soundfile.read(io.BytesIO(file), 5 * RATE, dtype="int16")[0].tobytes()
            if kind == "realtime":
                return f"{kind} {realtime(client, pcm, model, hangs_up)}"
            if kind == "wyoming":
                return f"{kind} {asyncio.run(wyoming(port, pcm, model, hangs_up))}"
            form = {"model": model, "stream": dice.choice(["true", "false"])}
            form["response_format"] = dice.choice(["json", "srt", "verbose_json"])
            audio = {"good": file, "cut": file[: len(file) // 2], "noise": dice.randbytes(9000), "large": long * 3}
            return (
                f"{'hang-up' if hangs_up else kind} {upload(client, long if hangs_up else audio[kind], form, hangs_up)}"
            )

        def load(seed: int) -> None:
            dice = random.Random(seed)
            while time.monotonic() < end:
                outcome = request(dice)
                outcomes[outcome] += 1
                if outcome.endswith(("429", "rate_limit_exceeded")):
                    time.sleep(0.2)

        with ThreadPoolExecutor(8) as pool:
            clients, memory = [pool.submit(load, seed) for seed in range(8)], []
            while time.monotonic() < end:
                time.sleep(1)
                memory.append(int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1000)
            for done in clients:
                done.result()
        print(f"\n{minutes} minutes of mixed load: {dict(sorted(outcomes.items()))}")
        print("Resident MB, the median of each tenth:", *(int(np.median(part)) for part in np.array_split(memory, 10)))
        time.sleep(2)
        held = re.findall(r"^transcribe_(open_requests|live_sessions) (\d+)", client.get("/metrics").text, re.MULTILINE)
        links = [str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()]
        print(f"Still held: {dict(held)}; unnamed files: {sum(link.endswith('(deleted)') for link in links)}")
