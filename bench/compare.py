"""Prints our time and WER beside the peers', as Markdown tables. bench/run sets it up."""

import argparse
from collections.abc import Callable
from pathlib import Path

from choice import choice
from cores import cores
from corpus import corpus, corpus_planning, corpus_s3
from everyday import everyday
from film import film
from moss import moss
from padding import padding
from page import doubtful, page_pauses
from python_api import python_api
from recordings import joined_chapters
from robustness import long_recordings, vocabulary, word_times
from rows import PARAKEET
from runners import Run, Runners
from serving import fairness, server, soak
from speakers import speakers, speakers_memory, speakers_time
from streaming import live_whisper, streaming
from subtitles import subtitles
from table import profile, regressions, table
from wer import read_manifest, wer
from wheel_parity import wheel

UNTIMED = ("-l", "en", "--timestamps", "none")
"""As the peers run."""


def agreement(title: str, references: dict[Path, str], runs: list[Run]) -> None:
    """Each run is compared with the first."""
    print(f"\n{title}\n\n| Runtime | Time, s | Relative | WER | Same text |\n|---|--:|--:|--:|--:|")
    for run in runs:
        same = sum(run.texts[file] == runs[0].texts[file] for file in references)
        time = f"{run.total_ms / 1000:.2f} | {run.total_ms / runs[0].total_ms:.2f}"
        print(f"| {run.name} | {time} | {wer(references, run.texts):.2f} | {same}/{len(references)} |", flush=True)


def moonshine_parity(runners: Runners, speech: Path) -> None:
    clean = read_manifest(speech / "test-clean.tsv")
    for name in ("moonshine-tiny", "moonshine-base"):
        for model, files in (
            (f"{name}-F32", clean),
            (f"{name}-Q8_0", clean | read_manifest(speech / "test-other.tsv")),
        ):
            ours = [runners.ours(model, files, "--plain"), runners.ours_batched(model, files, "--plain")]
            agreement(f"{model}, {len(files)} files", files, [*ours, runners.peer("transcribe-cpp", model, files)])


def whisper_parity(runners: Runners, speech: Path) -> None:
    files = read_manifest(speech / "test-clean.tsv")
    for model in ("whisper-tiny-F32", "whisper-tiny-Q8_0", "whisper-base-Q8_0"):
        ours = [runners.ours(model, files, "--plain", *UNTIMED), runners.ours(model, files, "-l", "en")]
        agreement(f"{model}, test-clean", files, [*ours, runners.peer("transcribe-cpp", model, files)])


def parakeet_parity(runners: Runners, speech: Path) -> None:
    clean, model = read_manifest(speech / "test-clean.tsv"), f"{PARAKEET}-Q8_0"
    reference = runners.peer("transformers", PARAKEET, clean)
    agreement(f"{PARAKEET}-F32, test-clean", clean, [reference, runners.ours(f"{PARAKEET}-F32", clean, "--plain")])
    for name in ("test-clean", "test-other"):
        files = read_manifest(speech / f"{name}.tsv")
        ours = [runners.ours(model, files, "--plain"), runners.ours(model, files), runners.ours_batched(model, files)]
        agreement(f"{model}, {name}", files, [*ours, runners.peer("transcribe-cpp", model, files)])
    for name, files in (
        ("the chapters' utterances", read_manifest(speech / "chapters.tsv")),
        ("the joined chapters", joined_chapters(speech, runners.scratch)),
    ):
        agreement(f"{model}, {name}", files, [runners.ours_batched(model, files)])


SUITES: dict[str, Callable[[Runners, Path], None]] = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        choice,
        table,
        regressions,
        profile,
        cores,
        moonshine_parity,
        whisper_parity,
        parakeet_parity,
        everyday,
        padding,
        long_recordings,
        film,
        word_times,
        vocabulary,
        speakers,
        speakers_time,
        speakers_memory,
        subtitles,
        streaming,
        live_whisper,
        moss,
        wheel,
        python_api,
        server,
        fairness,
        soak,
        page_pauses,
        doubtful,
        corpus,
        corpus_planning,
        corpus_s3,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cli", "models", "speech"):
        parser.add_argument(name, type=Path)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--rows",
        default="",
        metavar="PATTERN",
        help="only these rows of table, regressions, everyday, padding or corpus",
    )
    parser.add_argument("--everyday", type=Path, metavar="DIR", help="SPEECH/../everyday by default")
    parser.add_argument("--baseline", type=Path, metavar="CLI", help="the build that regressions compares with")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no suite {unknown.pop()}; there are {', '.join(SUITES)}")
    everyday_folder = args.everyday or args.speech.parent / "everyday"
    runners = Runners(args.cli, args.models, args.threads, args.rows, everyday_folder, args.baseline)
    for suite in args.suites or SUITES:
        SUITES[suite](runners, args.speech)


if __name__ == "__main__":
    main()
