import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TINY = ROOT / "target/test-models/moonshine-tiny"
CLI = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/transcribe-cli"


def run(*command):
    return subprocess.run([str(part) for part in command], capture_output=True, encoding="utf-8", check=False)


def convert(checkpoint, output):
    return run(Path(sys.executable).with_name("transcribe-convert"), checkpoint, output)


@pytest.fixture
def tiny(tmp_path):
    """A copy of the test checkpoint that a test may change."""
    return Path(shutil.copytree(TINY, tmp_path / "moonshine-tiny", ignore=shutil.ignore_patterns("*.ort")))
