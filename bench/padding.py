"""The suite for Whisper's sampled padding: default settings beside --whole-window."""

import re
from collections.abc import Callable
from pathlib import Path

import jiwer
import numpy as np
from rows import TURBO
from runners import Runners
from wer import normalise, read_manifest
from whisper_normalizer.basic import BasicTextNormalizer
from word_times import start_errors

MANIFESTS = ("test-clean", "test-other", "words", "talk", "voices", "languages", "song", "sounds", "music")
TURBO_CLIPS = {"test-clean": 34, "test-other": 20, "words": 21, "talk": 3, "voices": 2, "languages": 10, "sounds": 10}
"""A hundred, since a whole window takes it seconds."""
LANGUAGES = {"words": "en", "song": "es"}
"""A single word or a song does not tell its language. The others' is detected."""


def clips_of(runners: Runners, speech: Path, model: str, manifest: str) -> dict[Path, str]:
    clips = read_manifest((speech if manifest.startswith("test") else runners.everyday) / f"{manifest}.tsv")
    count = TURBO_CLIPS.get(manifest, 0) if model == TURBO else len(clips)
    return dict(list(clips.items())[i * len(clips) // count] for i in range(count))


def errors(reference: str, heard: str, normal: Callable[[str], str]) -> int:
    score = jiwer.process_words(normal(reference).strip(" ."), normal(heard).strip(" ."))
    return int(score.substitutions + score.deletions + score.insertions)


def compare(runners: Runners, speech: Path, model: str) -> None:
    pooled, pooled_words = np.zeros(2), 0
    for manifest in MANIFESTS:
        if not (clips := clips_of(runners, speech, model, manifest)):
            continue
        flags = ["--timestamps=word", "--language", LANGUAGES.get(manifest, "auto")]
        runs = [runners.ours_batched(f"{model}-Q8_0", clips, *flags, *more).rows for more in ([], ["--whole-window"])]
        normal = BasicTextNormalizer() if manifest in ("languages", "song") else normalise
        words = sum(len(normal(text).split()) for text in clips.values())
        if words:
            wrong = np.array([sum(errors(clips[Path(r["file"])], r["text"], normal) for r in run) for run in runs])
            pooled, pooled_words = pooled + wrong, pooled_words + words
            score = "WER {:.2f}, {:.2f}".format(*100 * wrong / words)
        else:
            wrong = np.array([sum(bool(result["text"]) for result in run) for run in runs])
            score = "{}, {} with text".format(*wrong)
        is_met = wrong[0] - wrong[1] <= max(2, 0.005 * words)
        languages = sum(a.get("language") != b.get("language") for a, b in zip(*runs, strict=True) if a["text"])
        gaps = "{}, {}".format(*(sum("gaps" in result for result in run) for run in runs))
        report(model, manifest, f"{score}; gaps {gaps}; {languages} of {len(clips)} languages differ", is_met)
        if manifest == "test-clean":
            timed = dict(list(clips.items())[::3])
            spreads = [np.percentile(np.abs(start_errors(timed, run, runners.scratch)), [50, 90]) for run in runs]
            figures = "median {:.0f}, {:.0f} ms; 90th percentile {:.0f}, {:.0f}".format(*np.transpose(spreads).flat)
            report(model, "word starts", figures, all(spreads[0].round() <= spreads[1].round()))
    ours, whole = 100 * pooled / pooled_words
    report(model, "pooled", f"WER {ours:.2f}, {whole:.2f}", ours <= whole + 0.2)


def report(model: str, row: str, figures: str, is_met: bool) -> None:
    print(f"| {model} | {row} | {figures} | {'yes' if is_met else 'NO'} |", flush=True)


def padding(runners: Runners, speech: Path) -> None:
    print("\n| Model | Row | Sampled, and the whole window | Target met |\n|---|---|---|---|")
    for model in ("whisper-tiny", "whisper-base", "whisper-small", TURBO):
        if re.search(runners.rows, model):
            compare(runners, speech, model)
