"""The suite for the Python package: what it costs over the command line. The wheel must be installed."""

import gc
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from runners import Runners, output
from wer import read_manifest, wer

MODEL = "moonshine-tiny-Q8_0"
ROUNDS = 3


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def usage() -> tuple[int, int]:
    """Resident megabytes and threads, once cancelled work has ended."""
    gc.collect()
    time.sleep(1)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") // 10**6, len(os.listdir("/proc/self/task"))


def python_api(runners: Runners, speech: Path) -> None:
    import transcribe
    from transcribe.faster_whisper import decode_audio

    files = read_manifest(speech / "test-clean.tsv")
    arrays = {file: decode_audio(file) for file in files}
    model = transcribe.Model(runners.gguf(MODEL), threads=runners.threads)
    model.transcribe(next(iter(files)))
    texts: dict[Path, str] = {}

    def singly() -> None:
        texts.update((file, model.transcribe(array, sample_rate=16_000).text) for file, array in arrays.items())

    def batched() -> None:
        fresh = transcribe.Model(runners.gguf(MODEL), threads=runners.threads)
        results = fresh.transcribe_all(file for file in files)
        texts.update(zip(files, (result.text for result in results), strict=True))

    print("\n| test-clean | Python, s | Command line, s | Ratio of the best | WER |\n|---|---|---|--:|---|")
    for work, command in ((singly, runners.ours), (batched, runners.ours_batched)):
        ours, runs = zip(*((seconds(work), command(MODEL, files)) for _ in range(ROUNDS)), strict=True)
        theirs = [run.total_ms / 1000 for run in runs]
        times = " | ".join(", ".join(f"{each:.2f}" for each in side) for side in (ours, theirs))
        scores = f"{wer(files, texts):.2f}, {wer(files, runs[0].texts):.2f}"
        print(f"| {work.__name__} | {times} | {min(ours) / min(theirs):.3f} | {scores} |", flush=True)

    word = next(iter(arrays.values()))[:16_000]
    calls = [seconds(lambda: model.transcribe(word[:0], sample_rate=16_000)) for _ in range(1_000)]
    print(f"\nA whole call without audio: {1000 * statistics.median(calls):.2f} ms")
    timed_import = "import time; started = time.perf_counter(); import transcribe; print(time.perf_counter() - started)"
    imports = [float(output([sys.executable, "-c", timed_import]).stdout) for _ in range(5)]
    print(f"import transcribe: {statistics.median(imports):.3f} s")
    uses: dict[str, Callable[[], object]] = {
        "calls": lambda: model.transcribe(word, sample_rate=16_000, beam_size=1),
        "abandoned iterators": lambda: model.segments(next(iter(files))),
    }
    for name, use in uses.items():
        before = usage()
        for _ in range(1_000):
            use()
        print(f"MB and threads around 1,000 {name}: {before}, {usage()}", flush=True)
