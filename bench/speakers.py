"""Speaker labels beside senko's: their errors, their time and their memory."""

import json
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

import soundfile
from recordings import RATE, joined_chapters
from rows import PARAKEET
from runners import Runners, output, run

MODELS = ("moonshine-base-Q8_0", f"{PARAKEET}-Q8_0")
SEEDS = (0, 10)
"""The constants were chosen on seeds 1 to 5."""
CONVERSATIONS = Path(__file__).with_name("conversations.py")


def diarize(runners: Runners) -> tuple[str, str]:
    return "--speaker-model", str(runners.gguf("campplus-F16"))


def conversations(runners: Runners, speech: Path, seed: int) -> list[Path]:
    folder = runners.scratch / f"conversations-{seed}"
    output(
        [sys.executable, CONVERSATIONS, "make", speech / "test-clean.tsv", folder, "--seed", seed]
    ).check_returncode()
    return sorted(folder.glob("*.wav"))


def meetings(runners: Runners, speech: Path) -> list[Path]:
    folders = [speech / "meeting", runners.everyday / "meetings"]
    (folder := runners.scratch / "meetings").mkdir(exist_ok=True)
    (folder / "speakers.rttm").write_text("".join((each / "speakers.rttm").read_text() for each in folders))
    files = sorted(file for each in folders for file in each.iterdir() if file.suffix != ".rttm")
    return [Path(shutil.copyfile(file, folder / file.name)) for file in files]


def senko(runners: Runners, files: list[Path], rttm: Path) -> float:
    """Its seconds, warm."""
    python = runners.models.parent / "senko/bin/python"
    return run("senko", [python, Path(__file__).with_name("senko_peer.py"), *files, "--rttm", rttm]).total_ms / 1000


def scores(hypothesis: Path) -> str:
    done = output([sys.executable, CONVERSATIONS, "score", hypothesis.with_name("speakers.rttm"), hypothesis])
    done.check_returncode()
    *rows, total = map(json.loads, done.stdout.splitlines())
    found, true = (" ".join(str(row[f"{kind}_speakers"]) for row in rows) for kind in ("found", "true"))
    return f"{total['der']} | {total['confusion']} | {found} | {true}"


def as_rttm(rows: list[dict[str, Any]]) -> str:
    segments = ((Path(row["file"]).stem, segment) for row in rows for segment in row["segments"])
    line = "SPEAKER {} 1 {} {:.3f} <NA> <NA> S{} <NA> <NA>\n"
    return "".join(line.format(name, s["start"], s["end"] - s["start"], s["speaker"]) for name, s in segments)


def speakers(runners: Runners, speech: Path) -> None:
    print(
        "\n| Recordings | Labels by | DER | Confusion | Speakers found | True | Same words | Seconds |\n"
        + "|---" * 8
        + "|"
    )
    sets = {f"Seed {seed}": conversations(runners, speech, seed) for seed in SEEDS}
    for name, files in (sets | {"Meetings": meetings(runners, speech)}).items():
        rttm = files[0].with_name("found.rttm")
        seconds = senko(runners, files, rttm)
        print(f"| {name} | senko | {scores(rttm)} | | {seconds:.1f} |", flush=True)
        for model in MODELS:
            without, labelled = (runners.ours_batched(model, files, *flags) for flags in ((), diarize(runners)))
            rttm.write_text(as_rttm(labelled.rows))
            same = sum(labelled.texts[file] == without.texts[file] for file in files)
            times = f"{labelled.total_ms / 1000:.1f}, and {without.total_ms / 1000:.1f} without"
            print(f"| {name} | {model} | {scores(rttm)} | {same}/{len(files)} | {times} |", flush=True)
    chapters = joined_chapters(speech, runners.scratch)
    for model in MODELS:
        rows = runners.ours_batched(model, chapters, *diarize(runners)).rows
        print(f"\nSpeakers in each chapter, {model}:", *(max(s["speaker"] for s in row["segments"]) for row in rows))


def speakers_time(runners: Runners, speech: Path) -> None:
    """Labelling alone is what it adds to a transcription."""
    files = conversations(runners, speech, SEEDS[0])[2:3]
    print(
        f"\n| {soundfile.info(files[0]).duration:.0f} s of speech | Without, s | Added, s | Share | senko, s |\n"
        + "|---" * 5
        + "|"
    )
    for model in ("moonshine-tiny-Q8_0", MODELS[1]):
        pairs = [
            [runners.ours(model, files, *flags).total_ms / 1000 for flags in ((), diarize(runners))] for _ in range(5)
        ]
        without, added = statistics.median(a for a, _ in pairs), statistics.median(b - a for a, b in pairs)
        theirs = senko(runners, files, runners.scratch / "senko.rttm")
        print(f"| {model} | {without:.2f} | {added:.2f} | {added / without:.0%} | {theirs:.2f} |", flush=True)


def speakers_memory(runners: Runners, speech: Path) -> None:
    """Three hours of the same conversations, over and over."""
    parts = [soundfile.read(file, dtype="int16")[0] for file in conversations(runners, speech, SEEDS[0])[2:]]
    with soundfile.SoundFile(path := runners.scratch / "hours.wav", "w", RATE, 1) as file:
        while file.frames < 3 * 3600 * RATE:
            for part in parts:
                file.write(part)
    for flags in ((), diarize(runners)):
        done = runners.ours_batched("moonshine-tiny-Q8_0", [path], *flags)
        found = max(segment.get("speaker", 0) for segment in done.rows[0]["segments"])
        print(f"Three hours: {done.peak_mb} MB, {done.total_ms / 1000:.0f} s, {found} speakers", flush=True)
