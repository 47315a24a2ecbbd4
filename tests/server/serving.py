"""Starting the real server, and the inputs that the tests send it."""

import io
import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openai
import soundfile

ROOT = Path(__file__).parents[2]
CLI = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/transcribe-cli"
CLIP = ROOT / "samples/harbour.wav"
PCM = soundfile.read(CLIP, dtype="int16")[0]
# Speech in so much noise that the VAD is only just sure of it.
MURMUR = (PCM[:47_000] / 8 + np.random.default_rng(0).normal(0, 600, 47_000)).astype(np.int16)
GERMAN = ROOT / "samples/german.flac"
SPEAKER_MODEL = f"--speaker-model={ROOT}/target/test-models/campplus-F16.gguf"
MOONSHINE, WHISPER, MOSS = "moonshine-tiny", "whisper-base", "miniature-moss"
WORDS = (
    "the morning train left the station at seven and followed the river down to the sea "
    "by noon we could see the boats in the harbor and the children were asking for something to eat"
)


def gguf(name):
    return ROOT / f"target/test-models/{name}-Q8_0.gguf"


def words(text):
    return " ".join(re.findall(r"\w+", text.lower().replace("harbour", "harbor").replace("7", "seven")))


def cli(model, *args):
    return subprocess.run([CLI, "-m", gguf(model), *args], capture_output=True, encoding="utf-8", check=True).stdout


def wav(samples, rate=16000):
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV")
    return "clip.wav", file.getvalue()


def talk(name):
    folder = ROOT / "tests/miniature-moss"
    known = json.loads((folder / "talks.json").read_bytes())[name]
    return wav(np.concatenate([soundfile.read(folder / f"{key}.flac")[0] for key in known["sentences"]])), known[
        "segments"
    ]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        eventually(lambda: "\n" in log.read_text())
        self.url = log.read_text().split()[2]
        self.client = self.client_with("unused")
        self.exit_status = 0

    @property
    def wyoming(self):
        eventually(lambda: re.search(r"tcp://.*\n", self.log.read_text()))
        return re.search(r"tcp://\S+", self.log.read_text())[0]

    def kill(self):
        self.process.kill()
        self.exit_status = self.process.wait()

    def client_with(self, key):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, _strict_response_validation=True)

    def request(self, path, body=None, **headers):
        try:
            with urllib.request.urlopen(urllib.request.Request(self.url + path, body, headers)) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        return sum(map(float, re.findall(rf"^transcribe_{name}\S* (\S+)$", self.request("/metrics")[1], re.MULTILINE)))


@contextmanager
def serve(models, *flags):
    with tempfile.TemporaryDirectory() as folder:
        log, spool = Path(folder, "log"), Path(folder, "spool")
        spool.mkdir()
        command = [CLI, "serve", "--port", "0", *(f"--model={gguf(model)}" for model in models), *flags]
        with (
            log.open("w") as file,
            subprocess.Popen(command, stderr=file, env=os.environ | {"TMPDIR": str(spool)}) as process,
        ):
            try:
                yield (server := Server(process, log))
            finally:
                process.send_signal(signal.SIGTERM)
            assert process.wait() == server.exit_status
        assert not any(spool.iterdir())
        assert not re.search("morning|panic| 5\\d\\d \\d+ ms", log.read_text(), re.IGNORECASE)
