"""The suite for sound that ffmpeg decodes: an AC-3 film, beside the same sound as a WAV file. Needs ffmpeg."""

import subprocess
import time
from pathlib import Path

from recordings import looped_chapters
from runners import Runners
from wer import wer

MODEL = "moonshine-tiny-Q8_0"


def ffmpeg(*args: object) -> float:
    """Gives the seconds that it took."""
    started = time.perf_counter()
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, args)], check=True)
    return time.perf_counter() - started


def film(runners: Runners, speech: Path) -> None:
    print("\n| Sound | Minutes | AC-3, s | ffmpeg alone, s | WAV, s | MB | WER |\n|---|--:|--:|--:|--:|--:|--:|")
    mkv, wav = runners.scratch / "film.mkv", runners.scratch / "film.wav"
    for layout, pan, minutes in (("5.1", "FC=c0", 12), ("5.1", "FC=c0", 120), ("stereo", "FL=c0|FR=c0", 120)):
        ((source, text),) = looped_chapters(speech, runners.scratch, 60 * minutes).items()
        video = ("-f", "lavfi", "-i", f"color=s=64x64:r=24:d={60 * minutes}", "-c:v", "mpeg4")
        ffmpeg("-i", source, *video, "-af", f"pan={layout}|{pan}", "-ar", 48000, "-c:a", "ac3", mkv)
        ffmpeg("-i", mkv, "-rf64", "auto", wav)
        alone = ffmpeg("-i", mkv, "-vn", "-f", "null", "-")
        runs = {file: runners.ours_batched(MODEL, [file]) for file in (mkv, wav)}
        times = f"{runs[mkv].wall_ms / 1000:.1f} | {alone:.1f} | {runs[wav].wall_ms / 1000:.1f}"
        memory = ", ".join(str(run.peak_mb) for run in runs.values())
        scores = ", ".join(f"{wer({file: text}, run.texts):.2f}" for file, run in runs.items())
        print(f"| {layout} | {minutes} | {times} | {memory} | {scores} |", flush=True)
    wav.unlink()
