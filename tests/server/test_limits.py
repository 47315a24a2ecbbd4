"""Who gets in, how much, and in what order."""

import contextlib
import http.client
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from serving import CLI, CLIP, MOONSHINE, PCM, WHISPER, WORDS, eventually, gguf, serve, wav, words
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

HALF_HOUR = wav(np.tile(PCM, 174))


def transcribe(server, file=CLIP, model=MOONSHINE, **more):
    return server.client.audio.transcriptions.create(file=file, model=model, **more)


def test_foreign_hosts_and_origins_are_refused_on_the_websocket_too(server):
    assert server.request("/v1/models", Origin=server.url)[0] == server.request("/", Host="localhost:1")[0] == 200
    for headers in (
        {"Host": "elsewhere.test"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        assert server.request("/v1/models", **headers)[0] == server.request("/", **headers)[0] == 403
    with pytest.raises(InvalidStatus, match="403"):
        connect(server.url.replace("http", "ws") + "/v1/realtime", origin="http://elsewhere.test")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--host=0.0.0.0", "needs an API key"),
        ("--allow-origin=*", "needs an API key"),
        ("--allow-origin=notes.test", "is no origin"),
        ("--allow-origin=https://notes.test/app", "is no origin"),
        ("--api-key=schlüssel", "ASCII"),
        ("--wyoming-host=127.0.0.1", "--wyoming-port"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(flag, cause):
    done = subprocess.run(
        [CLI, "serve", "-m", gguf(MOONSHINE), flag], capture_output=True, text=True, timeout=60, check=False
    )
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_an_allowed_origin_gets_cors_and_still_needs_the_key():
    with serve([MOONSHINE], "--api-key=secret", "--allow-origin=https://Notes.test:443/") as server:

        def ask(method, origin, **headers):
            connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
            connection.request(method, "/v1/models", headers={"Origin": origin, **headers})
            response = connection.getresponse()
            return response.status, response.getheader("Access-Control-Allow-Origin")

        site, key = "https://notes.test", {"Authorization": "Bearer secret"}
        assert ask("OPTIONS", site, **{"Access-Control-Request-Method": "GET"}) == (200, site)
        assert (ask("GET", site, **key), ask("GET", site)) == ((200, site), (401, site))
        for other in ("http://notes.test", "https://notes.test:8443", "https://notes.test.elsewhere.test", "null"):
            assert ask("GET", other, **key) == (403, None)
        with connect(server.url.replace("http", "ws") + "/v1/realtime", origin=site, additional_headers=key) as socket:
            assert "session.created" in socket.recv()


def test_a_key_guards_the_api():
    with serve([MOONSHINE], "--api-key", "secret") as server:
        with pytest.raises(openai.AuthenticationError):
            transcribe(server)
        assert [server.request(path)[0] for path in ("/", "/health", "/metrics", "/v1/realtime")] == [
            200,
            200,
            401,
            401,
        ]
        assert server.client_with("secret").models.list().data
        assert server.request("/v1/models", Host="a-container:8080", Authorization="Bearer secret")[0] == 200
        assert server.request("/v1/models", Host="a-container:8080")[0] == 401
        with connect(
            server.url.replace("http", "ws") + "/v1/realtime",
            subprotocols=["realtime", "openai-insecure-api-key.secret"],
        ) as socket:
            assert "session.created" in socket.recv()


def test_size_and_duration_have_limits():
    with serve([MOONSHINE], "--max-upload-mb", "1", "--max-hours", "0.004") as server:
        unsized = ("piped.wav", wav(np.tile(PCM, 2))[1][:40] + b"\xff" * 4 + np.tile(PCM, 2).tobytes())
        for file, cause in [
            (wav(np.tile(PCM, 4)), "larger"),
            (wav(np.tile(PCM, 9)), "larger"),
            (wav(np.tile(PCM, 2)), "longer"),
            (unsized, "longer"),
        ]:
            with pytest.raises(openai.APIStatusError, match=f"413.*{cause}"):
                transcribe(server, file)
        assert words(transcribe(server).text) == WORDS


def test_a_full_queue_answers_429_and_a_hang_up_cancels_its_work():
    with serve([WHISPER], "--max-requests", "1") as server:
        with transcribe(server, HALF_HOUR, WHISPER, stream=True), pytest.raises(openai.RateLimitError) as caught:
            transcribe(server, model=WHISPER)
        assert caught.value.response.headers["Retry-After"]
        eventually(lambda: server.metric("open_requests") == 0)
        with pytest.raises(openai.APITimeoutError):
            transcribe(server, HALF_HOUR, WHISPER, timeout=1)
        eventually(lambda: server.metric("open_requests") == 0)
        assert server.metric("audio_seconds_total") < 1000


@pytest.mark.parametrize("model", [MOONSHINE, WHISPER])
def test_a_long_file_does_not_hold_up_a_short_one(server, model):
    before = server.metric("audio_seconds_total")
    with transcribe(server, HALF_HOUR, model, stream=True) as events:
        next(events)
        assert words(transcribe(server).text) == WORDS
        assert server.metric("audio_seconds_total") - before < 1000
    eventually(lambda: server.metric("open_requests") == 0)


def test_requests_that_are_batched_together_do_not_mix(server):
    files = [wav(PCM[i * 4000 :][: 40_000 + i * 5000]) for i in range(24)]
    with ThreadPoolExecutor(24) as pool:
        together = list(pool.map(lambda file: transcribe(server, file).text, files))
    assert together == [transcribe(server, file).text for file in files]


def test_sigterm_finishes_what_is_running(server):
    file = wav(np.tile(PCM, 40))
    undisturbed = transcribe(server, file).text
    assert len(words(undisturbed).split()) == 40 * len(WORDS.split())
    with serve([MOONSHINE]) as server, transcribe(server, file, stream=True) as events:
        next(events)
        server.process.send_signal(signal.SIGTERM)
        assert list(events)[-1].text == undisturbed
        assert server.process.wait() == 0


def test_a_form_without_its_boundary_is_refused_before_it_fills_the_memory(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=20)
    headers = {"Content-Type": "multipart/form-data; boundary=absent", "Content-Length": str(1 << 30)}
    with contextlib.suppress(ConnectionError):
        connection.request("POST", "/v1/audio/transcriptions", bytes(12 << 20), headers)
    assert connection.getresponse().status == 400
