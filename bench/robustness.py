"""The suites that score what users rely on besides plain WER: long files, word times and vocabularies."""

import re
from collections import Counter
from pathlib import Path

import jiwer
import numpy as np
from recordings import RATE, joined_chapters
from rows import PARAKEET
from runners import Runners
from wer import normalise, read_manifest, wer
from word_times import start_errors

ALL_MODELS = ("moonshine-tiny-Q8_0", "whisper-tiny-Q8_0", f"{PARAKEET}-Q8_0")


def chosen(runners: Runners, *others: str) -> list[str]:
    return [model for model in (*ALL_MODELS, *others) if re.search(runners.rows, model)]


def long_recordings(runners: Runners, speech: Path) -> None:
    models = chosen(runners)
    noise = np.random.RandomState(0).normal(0, 0.03, 60 * RATE)
    changes = {
        "as read": lambda _, pcm: pcm,
        "60 s of silence after each utterance": lambda _, pcm: np.r_[pcm, 0 * noise],
        "60 s of noise after each utterance": lambda _, pcm: np.r_[pcm, noise],
        "every other utterance 35 dB quieter": lambda i, pcm: pcm * 10 ** (-35 / 20 * (i % 2)),
    }
    print(f"\n| WER | {' | '.join(models)} |\n|---|{'--:|' * len(models)}")
    for name, change in changes.items():
        files = joined_chapters(speech, runners.scratch, change)
        scores = (wer(files, runners.ours_batched(model, files).texts) for model in models)
        print(f"| Joined chapters, {name} | {' | '.join(f'{score:.2f}' for score in scores)} |", flush=True)
    for manifest in ("test-clean", "test-other"):
        files = read_manifest(speech / f"{manifest}.tsv")
        for flags in ((), ("--plain",)):
            scores = (wer(files, runners.ours_batched(model, files, *flags).texts) for model in models)
            print(f"| {' '.join([manifest, *flags])} | {' | '.join(f'{score:.2f}' for score in scores)} |", flush=True)


def word_times(runners: Runners, speech: Path) -> None:
    files = dict(list(read_manifest(speech / "test-clean.tsv").items())[::3])
    print("\n| Error of word starts, ms | Words | Median | 90th percentile | Median, signed |\n|---|--:|--:|--:|--:|")
    for model in chosen(runners, "whisper-tiny-headless-Q8_0", "moonshine-base-Q8_0", "whisper-base-Q8_0"):
        errors = start_errors(files, runners.ours_batched(model, files, "--timestamps", "word").rows, runners.scratch)
        median, tail = np.percentile(np.abs(errors), [50, 90])
        print(f"| {model} | {len(errors)} | {median:.0f} | {tail:.0f} | {np.median(errors):.0f} |", flush=True)


def vocabulary(runners: Runners, speech: Path) -> None:
    files = read_manifest(speech / "test-clean.tsv")
    names = Path(__file__).with_name("names.txt")
    wanted = set(names.read_text().lower().split())
    print("\n| Model | Vocabulary | Errors on names | WER on the rest | Time, s |\n|---|---|--:|--:|--:|")
    for model in chosen(runners):
        for flags in ((), ("--vocabulary", str(names))):
            run = runners.ours_batched(model, files, *flags)
            score = jiwer.process_words([*map(normalise, files.values())], [normalise(run.texts[f]) for f in files])
            total, wrong = Counter[bool](), Counter[bool]()
            for words, chunks in zip(score.references, score.alignments, strict=True):
                total.update(word in wanted for word in words)
                for chunk in (chunk for chunk in chunks if chunk.type != "equal"):
                    wrong.update(word in wanted for word in words[chunk.ref_start_idx : chunk.ref_end_idx])
                    wrong[False] += (chunk.hyp_end_idx - chunk.hyp_start_idx) * (chunk.type == "insert")
            figures = f"{wrong[True]} of {total[True]} | {100 * wrong[False] / total[False]:.2f}"
            print(
                f"| {model} | {len(wanted) if flags else 0} names | {figures} | {run.total_ms / 1000:.1f} |", flush=True
            )
