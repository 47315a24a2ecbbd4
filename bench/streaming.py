"""The suite for live speech: accuracy and latency."""

from pathlib import Path

import numpy as np
import soundfile
from recordings import RATE, clips_near, joined_chapters
from runners import Runners
from wer import read_manifest, wer
from word_times import forced_starts

STREAM = ("--stream-chunk-ms", "80")
V1, V2 = "moonshine-tiny-Q8_0", "random-streaming-tiny-Q8_0"


def accuracy(runners: Runners, speech: Path) -> None:
    files = joined_chapters(speech, runners.scratch)
    whole, live = runners.ours(V1, files), runners.ours(V1, files, *STREAM)
    reused = live.summary["reused_tokens"] / live.summary["tokens"]
    print(f"\nJoined chapters: WER {wer(files, whole.texts):.2f} as files, {wer(files, live.texts):.2f} streamed,")
    print(f"in {live.total_ms / 1000:.1f} s, with {reused:.0%} of the tokens taken from the previous hypothesis")


def latency(runners: Runners, speech: Path) -> None:
    """Each utterance with 2 s of faint noise after it. A forced alignment says when its speech starts."""
    files = dict(list(read_manifest(speech / "test-clean.tsv").items())[::3])
    starts, noise = forced_starts(files, runners.scratch / "forced.json"), np.random.RandomState(0)
    for file in files:
        soundfile.write(
            runners.scratch / file.name, np.r_[soundfile.read(file)[0], noise.normal(0, 1e-3, 2 * RATE)], RATE
        )
    words = runners.ours_batched(V1, files, "--timestamps", "word").rows
    first, last = [], []
    for row, whole in zip(
        runners.ours(V1, [runners.scratch / f.name for f in files], *STREAM).rows, words, strict=True
    ):
        partials, finals = ([e["at"] for e in row["events"] if e["event"]["type"] == t] for t in ("partial", "final"))
        first.append(partials[0] - starts[Path(row["file"]).name][0])
        last.append(finals[-1] - whole["segments"][-1]["end"])
    for name, delays in (("First partial after speech starts", first), ("Final after the last word", last)):
        print(f"{name}: {1000 * np.median(delays):.0f} ms, p95 {1000 * np.percentile(delays, 95):.0f} ms")


def finishing(runners: Runners, speech: Path) -> None:
    """Only utterances that no pause divides count."""
    files = clips_near(speech, 10, count=30)
    for model in (V1, V2):
        whole, live = (
            runners.ours(model, files, "--max-tokens", "40"),
            runners.ours(model, files, *STREAM, "--max-tokens", "40"),
        )
        ends = {Path(r["file"]): [e["ms"] for e in r["events"] if e["event"]["type"] == "final"] for r in live.rows}
        once, final = np.median([(whole.ms[file], ms[0]) for file, ms in ends.items() if len(ms) == 1], axis=0)
        print(f"{model}, 10 s: {final:.1f} ms from its end to its final text; {once:.1f} ms in one shot")


def streaming(runners: Runners, speech: Path) -> None:
    for part in (accuracy, latency, finishing):
        part(runners, speech)


def live_whisper(runners: Runners, speech: Path) -> None:
    """Twelve utterances of about 5 s in one stream, with faint noise between them."""
    files, noise = clips_near(speech, 5, count=12), np.random.RandomState(0)
    print("\n| Pause, s | Endpoint to final text, median ms | Slowest | Most behind, ms | Partials | WER |")
    print("|--:|--:|--:|--:|--:|--:|")
    for pause in (0.5, 3):
        parts = [np.r_[soundfile.read(file)[0], noise.normal(0, 1e-3, int(pause * RATE))] for file in files]
        soundfile.write(path := runners.scratch / "live.wav", np.concatenate(parts), RATE)
        run = runners.ours("whisper-small-Q8_0", [path], *STREAM)
        delays = [(event["event"]["type"], 1000 * (event["at"] - event["fed"])) for event in run.rows[0]["events"]]
        finals = [delay for kind, delay in delays if kind == "final"]
        figures = f"{np.median(finals):.0f} | {max(finals):.0f} | {max(delay for _, delay in delays):.0f}"
        partials = sum(kind == "partial" for kind, _ in delays)
        print(f"| {pause} | {figures} | {partials} | {wer({path: ' '.join(files.values())}, run.texts):.2f} |")
