"""The suite for choosing a model: each one's size, WER, speed and memory on the same recordings."""

from pathlib import Path

import soundfile
from rows import PARAKEET, TURBO
from runners import Runners
from wer import read_manifest, wer

LANGUAGES = {
    "moonshine-tiny": "English",
    "moonshine-base": "English",
    PARAKEET: "25 European",
    "whisper-tiny": "99",
    "whisper-base": "99",
    "whisper-small": "99",
    TURBO: "100",
}


def choice(runners: Runners, speech: Path) -> None:
    read, talk = read_manifest(speech / "test-other.tsv"), read_manifest(runners.everyday / "talk.tsv")
    seconds = sum(soundfile.info(file).duration for file in read)
    print("\n| Model | File, MB | Languages | WER, read | WER, everyday | Times real time | Memory, MB |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name, languages in LANGUAGES.items():
        model = f"{name}-Q8_0"
        of_read, of_talk = (runners.ours_batched(model, files, "-l", "en") for files in (read, talk))
        size = runners.gguf(model).stat().st_size / 1e6
        scores = f"{wer(read, of_read.texts):.1f} | {wer(talk, of_talk.texts):.1f}"
        cost = f"{1000 * seconds / of_read.wall_ms:.0f} | {of_read.peak_mb:,}"
        print(f"| {name} | {size:.0f} | {languages} | {scores} | {cost} |", flush=True)
