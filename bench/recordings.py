"""Choosing and making the recordings of a suite. Each function returns paths with their reference texts."""

from collections.abc import Callable
from itertools import cycle, groupby
from pathlib import Path

import numpy as np
import soundfile
from wer import read_manifest

RATE = 16_000
Change = Callable[[int, np.ndarray], np.ndarray]
"""Takes an utterance's number and its samples."""


def clips_near(speech: Path, seconds: float, count: int = 3) -> dict[Path, str]:
    files = read_manifest(speech / "test-clean.tsv")
    nearest = sorted(files, key=lambda file: abs(soundfile.info(file).duration - seconds))
    return {file: files[file] for file in nearest[:count]}


def clips_under(speech: Path, seconds: float, count: int) -> dict[Path, str]:
    """Evenly spread over the lengths that there are."""
    files = read_manifest(speech / "test-clean.tsv")
    lengths = {file: soundfile.info(file).duration for file in files}
    short = sorted((file for file in files if lengths[file] < seconds), key=lambda file: lengths[file])
    return {file: files[file] for file in (short[(2 * i + 1) * len(short) // (2 * count)] for i in range(count))}


def first_seconds(files: dict[Path, str], folder: Path) -> dict[Path, str]:
    """No utterance is that short, so these have no references."""
    for file in files:
        soundfile.write(folder / file.name, soundfile.read(file, frames=RATE)[0], RATE)
    return {folder / file.name: "" for file in files}


def joined_chapters(speech: Path, folder: Path, change: Change = lambda _, pcm: pcm) -> dict[Path, str]:
    joined = {}
    utterances = read_manifest(speech / "chapters.tsv")
    for chapter, group in groupby(utterances, key=lambda file: file.stem.rpartition("-")[0]):
        files, path = list(group), folder / f"{chapter}.wav"
        soundfile.write(
            path, np.concatenate([change(i, soundfile.read(file)[0]) for i, file in enumerate(files)]), RATE
        )
        joined[path] = " ".join(utterances[file] for file in files)
    return joined


def joined_speakers(manifest: Path, folder: Path) -> dict[Path, str]:
    joined = {}
    utterances = read_manifest(manifest)
    for speaker, group in groupby(sorted(utterances), key=lambda file: file.stem.partition("-")[0]):
        files, path = list(group), folder / f"speaker-{speaker}.wav"
        soundfile.write(path, np.concatenate([soundfile.read(file)[0] for file in files]), RATE)
        joined[path] = " ".join(utterances[file] for file in files)
    return joined


def looped_chapters(speech: Path, folder: Path, seconds: int) -> dict[Path, str]:
    """Whole utterances, over and over, until they last that long."""
    parts, texts, length = [], [], 0
    for file, text in cycle(read_manifest(speech / "chapters.tsv").items()):
        if length >= seconds * RATE:
            break
        parts.append(soundfile.read(file, dtype="int16")[0])
        texts.append(text)
        length += len(parts[-1])
    soundfile.write(path := folder / f"{seconds}s.wav", np.concatenate(parts), RATE)
    return {path: " ".join(texts)}
