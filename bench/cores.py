"""The suite for using every core: one long file beside a batch, and the work that one thread has to do."""

import statistics
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from recordings import RATE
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


def cores(runners: Runners, speech: Path) -> None:
    files = read_manifest(speech / "chapters.tsv")
    whole = runners.scratch / "all-chapters.wav"
    soundfile.write(whole, np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files]), RATE)
    joined = {whole: " ".join(files.values())}

    print("\n| Model | One file, s | A batch, s | Ratio | WER |\n|---|--:|--:|--:|--:|")
    for model in ("moonshine-tiny", "moonshine-base"):
        pairs = [[runners.ours_batched(f"{model}-Q8_0", inputs) for inputs in (joined, files)] for _ in range(5)]
        one, batch = (statistics.median(pair[i].total_ms for pair in pairs) / 1000 for i in range(2))
        scores = f"{wer(joined, pairs[0][0].texts):.2f}, {wer(files, pairs[0][1].texts):.2f}"
        print(f"| {model} | {one:.2f} | {batch:.2f} | {one / batch:.2f} | {scores} |", flush=True)

    model = str(runners.gguf("whisper-small-Q8_0"))
    totals = cpu_by_thread([runners.cli, "-m", model, "--threads", runners.threads, whole])
    print("\nwhisper-small on that file, by thread:")
    for name, milliseconds in totals.most_common():
        print(f"  {name}: {milliseconds / 1000:.2f} s, {100 * milliseconds / totals.total():.2f}%")
