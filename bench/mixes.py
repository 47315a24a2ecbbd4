"""Making everyday recordings out of read speech, music and noise."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from recordings import RATE
from wer import read_manifest


def read(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path)
    return np.asarray(samples[:: rate // RATE])


def write(path: Path, *parts: np.ndarray) -> Path:
    soundfile.write(path, np.concatenate(parts), RATE, subtype="FLOAT")
    return path


def at_level(samples: np.ndarray, like: np.ndarray, decibels: float) -> np.ndarray:
    return samples * like.std() / samples.std() * 10 ** (decibels / 20)


def utterances(speech: Path, count: int) -> dict[Path, str]:
    """Of 4 to 12 s, spread evenly over test-clean."""
    rows = read_manifest(speech / "test-clean.tsv").items()
    fit = [row for row in rows if 4 < soundfile.info(row[0]).duration < 12]
    return dict(fit[:: len(fit) // count][:count])


def fragments(speech: Path, folder: Path) -> list[Path]:
    """Speech that starts and stops abruptly, as with push-to-talk."""
    clips = enumerate(map(read, utterances(speech, 40)))
    return [write(folder / f"edge{i}.wav", samples[RATE + 997 * i :][: 2 * RATE]) for i, samples in clips]


def noisy(speech: Path, music: Iterable[Path], folder: Path) -> dict[Path, str]:
    """Speech with music or kitchen noise 5 dB below it."""
    beds = [*map(read, music)]
    mixed = {}
    for i, (file, text) in enumerate(utterances(speech, 24).items()):
        samples = read(file)
        bed = np.resize(np.roll(beds[i % len(beds)], -i * RATE), len(samples))
        mixed[write(folder / f"noisy{i}.wav", samples + at_level(bed, samples, -5))] = text
    return mixed


def interludes(clips: Iterable[Path], music: Iterable[Path], folder: Path) -> Path:
    """Before each utterance, 12 s of music or noise that is as loud."""
    beds = [*map(read, music)]
    parts = []
    for i, samples in enumerate(map(read, clips)):
        bed = np.resize(np.roll(beds[i % len(beds)], -2 * i * RATE), 12 * RATE)
        parts += [at_level(bed, samples, 0), samples]
    return write(folder / "interludes.wav", *parts)


def waits(clips: Iterable[Path], knocks: Path, folder: Path) -> tuple[Path, list[tuple[float, float]]]:
    """Before each turn, 7 s of line noise and faint knocks. Also gives the turns' times, with 0.3 s to spare."""
    rng = np.random.default_rng(1)
    parts, turns = [], []
    for i, samples in enumerate(map(read, clips)):
        hiss = at_level(rng.normal(size=7 * RATE), samples, -40)
        parts += [hiss + at_level(read(knocks)[4 * i * RATE :][: 7 * RATE], samples, -30), samples]
        end = sum(map(len, parts)) / RATE
        turns.append((end - len(samples) / RATE - 0.3, end + 0.3))
    return write(folder / "waits.wav", *parts), turns


def in_turn(clips: Iterable[Path], folder: Path) -> Path:
    """With a second of silence after each."""
    return write(folder / "in-turn.wav", *(np.r_[read(clip), np.zeros(RATE)] for clip in clips))


def hesitant(clips: dict[Path, str], words: list[list[dict[str, Any]]], folder: Path) -> dict[Path, str]:
    """Each clip eight times, with the clips' own "uh"s and "um"s and a pause spliced in until it lasts 30 s."""
    sounds = [*map(read, clips)]
    spans = [(samples, word) for samples, own in zip(sounds, words, strict=True) for word in own]
    spans = [span for span in spans if span[1]["word"].lower().strip(",.") in ("uh", "um")]
    fillers = [samples[int(word["start"] * RATE) : int(word["end"] * RATE)] for samples, word in spans]
    rng = np.random.default_rng(2)
    made = {}
    for (file, text), samples, own in zip(clips.items(), sounds, words, strict=True):
        places = [int(RATE * (a["end"] + b["start"]) / 2) for a, b in pairwise(own) if b["start"] > a["end"]]
        for take in range(8):
            spliced = samples
            for place in sorted(rng.permutation(places)[:6], reverse=True):
                pause = at_level(rng.normal(size=int(rng.uniform(0.05, 0.6) * RATE)), samples, -45)
                addition = np.r_[pause, fillers[rng.integers(len(fillers))], pause]
                if len(spliced) + len(addition) <= 30 * RATE:
                    spliced = np.insert(spliced, place, addition)
            made[write(folder / f"{file.stem}-{take}.wav", spliced)] = text
    return made
