"""The suite for using every core: one long file beside a batch, and the work that one thread has to do."""

import statistics
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from recordings import RATE, joined_chapters
from runners import Runners
from wer import read_manifest, wer


def cpu_by_thread(command: list[object]) -> Counter[str]:
    """The milliseconds that the threads of each name have run, from Linux's scheduler."""
    latest: dict[str, tuple[str, float]] = {}
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            # A thread, or the process, can end while it is being read.
            with suppress(OSError):
                for task in Path(f"/proc/{process.pid}/task").iterdir():
                    nanoseconds = int((task / "schedstat").read_text().split()[0])
                    latest[task.name] = ((task / "comm").read_text().strip(), nanoseconds / 1e9)
            time.sleep(0.05)
    totals: Counter[str] = Counter()
    for name, seconds in latest.values():
        totals[name] += round(1000 * seconds)
    return totals


def slices(file: Path, seconds: int) -> dict[Path, str]:
    """The recording in equal parts. They are cut anywhere, so they have no references."""
    parts = {}
    for i, pcm in enumerate(soundfile.blocks(file, seconds * RATE, dtype="int16")):
        soundfile.write(path := file.with_stem(f"{file.stem}-{seconds}s-{i}"), pcm, RATE)
        parts[path] = ""
    return parts


def cores(runners: Runners, speech: Path) -> None:
    utterances = read_manifest(speech / "chapters.tsv")
    whole = runners.scratch / "all-chapters.wav"
    soundfile.write(whole, np.concatenate([soundfile.read(file, dtype="int16")[0] for file in utterances]), RATE)
    reference = {whole: " ".join(utterances.values())}
    ways = {
        "one file": reference,
        "chapters": joined_chapters(speech, runners.scratch),
        "30 s slices": slices(whole, 30),
        "utterances": utterances,
    }

    print("\n| moonshine-tiny, given | s | One file takes | WER |\n|---|--:|--:|--:|")
    rounds = [{way: runners.ours_batched("moonshine-tiny-Q8_0", ways[way]) for way in ways} for _ in range(5)]
    seconds = {way: statistics.median(runs[way].total_ms for runs in rounds) / 1000 for way in ways}
    for way, run in rounds[0].items():
        score = wer(reference, {whole: " ".join(run.texts.values())})
        print(f"| {way} | {seconds[way]:.2f} | {seconds['one file'] / seconds[way]:.2f} | {score:.2f} |", flush=True)

    model = str(runners.gguf("whisper-small-Q8_0"))
    totals = cpu_by_thread([runners.cli, "-m", model, "--threads", runners.threads, whole])
    print("\nwhisper-small on that file, by thread:")
    for name, milliseconds in totals.most_common():
        print(f"  {name}: {milliseconds / 1000:.2f} s, {100 * milliseconds / totals.total():.2f}%")
