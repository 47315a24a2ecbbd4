"""These tests run on the wheel that scripts/release builds, installed in an environment of its own."""

import os
import subprocess
import sys
import textwrap
import wave
from pathlib import Path

import numpy as np
import pytest
import transcribe

# Keeps the clusters of the tests on loopback. Ray reads it when it is imported.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "target/test-models"
TINY = MODELS / "moonshine-tiny-Q8_0.gguf"
WHISPER = MODELS / "whisper-base-Q8_0.gguf"
CLIP = ROOT / "samples/harbour.wav"
CLI = Path(sys.executable).with_name("transcribe-cli")


def has_the_words(text):
    return text.strip().startswith("The morning train left the station") and text.endswith("something to eat.")


def run(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, encoding="utf-8", timeout=300, **options)


def script(source):
    """The output of a program that has `model`, and the clip as `CLIP`."""
    start = f"import transcribe\nCLIP = {str(CLIP)!r}\nmodel = transcribe.Model({str(TINY)!r})\n"
    result = run(sys.executable, "-W", "ignore::DeprecationWarning", "-c", start + textwrap.dedent(source))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(scope="session")
def model():
    return transcribe.Model(TINY)


@pytest.fixture(scope="session")
def pcm():
    """The clip as int16, at 16 kHz."""
    with wave.open(str(CLIP)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)
