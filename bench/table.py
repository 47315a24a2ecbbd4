"""The speed table: for each row, our time, memory and WER beside the fastest peer's."""

import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from moss import prompt_length
from recordings import clips_near, clips_under, first_seconds, joined_chapters, looped_chapters
from rows import CPP, FLOATS, MOSS, TURBO, Row, all_rows
from runners import Run, Runners
from serving import URL, serve
from wer import read_manifest, wer

Files = dict[Path, str]
TITLES = "Model | Weights | Audio | Threads | Through | ms | Peer | Peer's ms | Times as fast | Target | MB | WER"
PEER_LEAST_TOKENS = 256
MOST_ROUNDS = 15
SECONDS_PER_ROW = 4


def recordings(row: Row, speech: Path, folder: Path) -> Files:
    clips = 1 if row.model == MOSS or row.way == "stream" else 3 if row.model == TURBO else 5
    return {
        "1 s": lambda: first_seconds(clips_near(speech, 2, clips), folder),
        "2 s": lambda: clips_near(speech, 2, clips),
        "under 8 s": lambda: clips_under(speech, 8, clips if row.model == TURBO else 12),
        "11 s": lambda: clips_near(speech, 11, clips),
        "test-clean": lambda: read_manifest(speech / "test-clean.tsv"),
        "chapters": lambda: joined_chapters(speech, folder),
        "a chapter": lambda: dict([joined_chapters(speech, folder).popitem()]),
        "1 minute": lambda: looped_chapters(speech, folder, 60),
        "2 minutes": lambda: looped_chapters(speech, folder, 120),
        "1 hour": lambda: looped_chapters(speech, folder, 3600),
    }[row.audio]()


def repeats(row: Row) -> int:
    is_large = row.model in (MOSS, "whisper-small", TURBO)
    is_quick = row.audio in ("1 s", "2 s", "11 s") and row.way != "stream" and not is_large
    return 3 if is_quick else 1


def is_timed(row: Row) -> bool:
    """Whether Whisper writes timestamps. Both sides do only where they need them."""
    return row.audio in ("a chapter", "chapters", "1 hour") or row.option == "word times"


def median_run(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda run: run.total_ms)[len(runs) // 2]


def joined(runs: list[Run]) -> Run:
    """Runs of one file each, as one."""
    texts = {file: text for run in runs for file, text in run.texts.items()}
    ms = {file: run.total_ms for run in runs for file in run.texts}
    return replace(runs[0], texts=texts, ms=ms, peak_mb=max(run.peak_mb for run in runs))


def served(row: Row, runners: Runners, model: str, files: Files) -> Run:
    texts, ms = {}, {}
    with serve(runners, [model]) as (client, pid):
        for file in files:
            times = []
            for _ in range(repeats(row) + 1):
                started = time.perf_counter()
                answer = client.post(URL, files={"file": file.read_bytes()}, data={"language": "en"}).json()
                times.append(1000 * (time.perf_counter() - started))
            texts[file], ms[file] = (
                answer["text"],
                statistics.median(times[1:]),
            )
        peak = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 // 10**6
    return Run("transcribe", texts, ms, 0, peak, [], {})


def ours(row: Row, runners: Runners, files: Files) -> Run:
    model, flags = f"{row.model}-{row.weights}", ["-l", "en"]
    flags += {"word times": ["--timestamps=word"], "beam 5": ["--beam-size=5"], "": []}[row.option]
    flags += ["--timestamps=none"] * (row.model.startswith("whisper") and not is_timed(row))
    # The guards would read the nonsense of random weights again and again.
    flags += ["--plain"] * row.model.startswith("random") + [f"--max-tokens={row.tokens}"] * (row.tokens > 0)
    flags += ["--stream-chunk-ms=80"] * (row.way == "stream")
    if row.way == "server":
        return served(row, runners, model, files)
    if row.way == "batch":
        return runners.ours_batched(model, files, *flags)
    if row.way.startswith("cold"):
        each = ([runners.ours_batched(model, [file], *flags) for _ in range(repeats(row))] for file in files)
        return joined([median_run(runs) for runs in each])
    return runners.ours(model, files, *flags, repeat=repeats(row))


def peer(name: str, row: Row, runners: Runners, files: Files) -> Run:
    model = f"{row.model}-{row.weights}" if name == CPP else row.model
    flags = {"word times": ["--word-times"], "beam 5": ["--beam-size=5"], "": []}[row.option]
    flags += ["--floats"] * (row.weights in FLOATS) + ["--stream"] * (row.way == "stream")
    if row.tokens:
        decoded = max(row.tokens, PEER_LEAST_TOKENS)
        flags += [f"--context={prompt_length(runners, next(iter(files))) + decoded}"]
        # It cannot be stopped earlier. Its decode time holds the prompt too, so taking a share of that favours it.
        flags += [f"--decode-share={row.tokens / decoded}"]
    if row.way == "cold":
        each = ([runners.peer(name, model, [file], "--cold", *flags) for _ in range(repeats(row))] for file in files)
        return joined([median_run(runs) for runs in each])
    if row.way == "batch":
        # A process on each core is the quickest way that it has.
        single, shares = replace(runners, threads=1), [list(files)[i :: row.threads] for i in range(row.threads)]
        with ThreadPoolExecutor(row.threads) as pool:
            runs = list(pool.map(lambda share: single.peer(name, model, share, *flags), shares))
        slowest, memory = max(runs, key=lambda run: run.total_ms), sum(run.peak_mb for run in runs)
        return replace(slowest, texts=joined(runs).texts, peak_mb=memory)
    return runners.peer(name, model, files, *flags, repeat=repeats(row))


def table(runners: Runners, speech: Path) -> None:
    print(f"\n| {TITLES} |\n|---|---|---|--:|---|--:|---|--:|--:|--:|--:|--:|")
    for row in filter(lambda row: re.search(runners.rows, str(row)), all_rows()):
        files, own = recordings(row, speech, runners.scratch), replace(runners, threads=row.threads)
        us, them = ours(row, own, files), min((peer(p, row, own, files) for p in row.peers), key=lambda r: r.total_ms)
        count, ratio = len(files) if row.audio.endswith(" s") else 1, them.total_ms / us.total_ms
        target = f"{row.target:g}{'' if ratio >= row.target else ', missed'}"
        scores = (
            ""
            if row.model.startswith("random") or row.audio == "1 s"
            else f"{wer(files, us.texts):.2f}, {wer(files, them.texts):.2f}"
        )
        times = f"{us.total_ms / count:,.0f} | {them.name} | {them.total_ms / count:,.0f} | {ratio:.1f} | {target}"
        print(f"| {row} | {times} | {us.peak_mb}, {them.peak_mb} | {scores} |", flush=True)


def regressions(runners: Runners, speech: Path) -> None:
    """Each row beside another build of ours. The two alternate, and the quickest run of each counts."""
    if not runners.baseline:
        print("\nThe suite regressions needs --baseline.")
        return
    print("\n| Model | Weights | Audio | Threads | Through | ms | Baseline's ms | Ratio | MB | Same text |")
    print("|---|---|---|--:|---|--:|--:|--:|--:|---|")
    for row in filter(lambda row: re.search(runners.rows, str(row)), all_rows()):
        files = recordings(row, speech, runners.scratch)
        builds = [replace(runners, threads=row.threads, cli=cli) for cli in (runners.cli, runners.baseline)]
        rounds, started = list[list[Run]](), time.monotonic()
        while len(rounds) < MOST_ROUNDS and (not rounds or time.monotonic() - started < SECONDS_PER_ROW):
            rounds.append([ours(row, build, files) for build in builds])
        new, old = (min(runs, key=lambda run: run.total_ms) for runs in zip(*rounds, strict=True))
        times = f"{new.total_ms:,.1f} | {old.total_ms:,.1f} | {new.total_ms / old.total_ms:.3f}"
        print(f"| {row} | {times} | {new.peak_mb}, {old.peak_mb} | {new.texts == old.texts} |", flush=True)


def profile(runners: Runners, speech: Path) -> None:
    clips = list(clips_near(speech, 11, 5))
    for model, files, flags in (
        ("moonshine-tiny-Q8_0", clips, ["--repeat=10"]),
        ("whisper-small-Q8_0", clips, ["--repeat=1", "--language=en"]),
        (f"{MOSS}-Q8_0", clips[:1], ["--repeat=2", "--plain", "--max-tokens=48"]),
    ):
        print(f"\n{model}\n\n{runners.profile(model, files, *flags)}", flush=True)
