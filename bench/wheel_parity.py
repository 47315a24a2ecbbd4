"""The suite that loads our converter's MOSS and Moonshine v2 files in transcribe.cpp, and compares first logits."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from runners import Runners

CLIP = Path(__file__).parent.parent / "samples/harbour.wav"


def first_logits(command: list[object], folder: str) -> np.ndarray:
    """Random weights never finish, so the exit status says nothing; a run that failed leaves no dump."""
    environment = os.environ | {"TRANSCRIBE_DUMP_DIR": folder}
    subprocess.run([str(part) for part in command], env=environment, capture_output=True, check=False)
    return np.fromfile(Path(folder, "dec.logits_raw.f32"), "<f4")


def wheel(runners: Runners, _speech: Path) -> None:
    print("\n| Model | Largest logit | Largest difference | Same token |\n|---|--:|--:|---|")
    for model in ("random-moss-F32", "random-streaming-tiny-F32", "random-streaming-unequal-F32"):
        file, script = runners.gguf(model), Path(__file__).with_name("peers.py")
        with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
            ours = first_logits([runners.cli, "-m", file, CLIP, "--max-tokens=1", "--dump-dir", here], here)
            theirs = first_logits([sys.executable, script, "transcribe-cpp", file, CLIP], there)
        difference = np.abs(ours - theirs).max()
        print(f"| {model} | {np.abs(theirs).max():.1f} | {difference:.1e} | {ours.argmax() == theirs.argmax()} |")
