"""The suite for everyday sound: default settings on single words, noises, calls, music and songs.

Each row gives its figures and whether they meet the target. A figure in brackets is that of every
second clip, the half that constants are not chosen on.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jiwer
import mixes
from recordings import joined_chapters, joined_speakers
from rows import PARAKEET
from runners import Runners
from streaming import STREAM
from wer import normalise, read_manifest
from whisper_normalizer.basic import BasicTextNormalizer

ENGLISH = ("-l", "en")
TALK_TARGETS = {"moonshine-tiny": 15, "moonshine-base": 8, "whisper-base": 8, "whisper-small": 8, PARAKEET: 8}
Result = dict[str, Any]
Score = tuple[str, bool]


def wer(references: Iterable[str], results: list[Result], normal: Callable[[str], str] = normalise) -> float:
    return 100 * float(jiwer.wer([*map(normal, references)], [normal(result["text"]) for result in results]))


def errors(reference: str, result: Result) -> int:
    return round(wer([reference], [result]) / 100 * len(normalise(reference).split()))


def gaps(results: list[Result]) -> int:
    return sum("gaps" in result for result in results)


def lost(results: list[Result]) -> int:
    return sum(not result["text"] and "gaps" not in result for result in results)


def count(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)} ({sum(flags[1::2])} of {len(flags[1::2])})"


@dataclass
class Rows:
    runners: Runners
    speech: Path
    model: str

    def clips(self, name: str) -> dict[Path, str]:
        return read_manifest(self.runners.everyday / f"{name}.tsv")

    def transcribe(self, files: Iterable[Path], *flags: str) -> list[Result]:
        files = list(files)
        rows = self.runners.ours_batched(f"{self.model}-Q8_0", files, *flags).rows
        by_file = {Path(row["file"]): row for row in rows}
        return [by_file[file] for file in files]

    def words(self, *flags: str) -> Score:
        clips = self.clips("words")
        results = self.transcribe(clips, *ENGLISH, *flags)
        texts = zip(clips.values(), (result["text"] for result in results), strict=True)
        right = [normalise(said).strip(" .") == normalise(heard).strip(" .") for said, heard in texts]
        is_met = sum(right) >= 0.68 * len(right) and lost(results) == 0 and gaps(results) <= 3
        return f"{count(right)} right, {lost(results)} lost, {gaps(results)} gaps", is_met

    def sounds(self, *flags: str) -> Score:
        results = self.transcribe(self.clips("sounds") | self.clips("music"), *flags)
        has_text = [bool(result["text"]) for result in results]
        return f"{count(has_text)} with text, {gaps(results)} gaps", sum(has_text) <= 5 and gaps(results) <= 2

    def words_streamed(self) -> Score:
        return self.words(*STREAM)

    def sounds_streamed(self) -> Score:
        return self.sounds(*STREAM)

    def voices(self) -> Score:
        return self.within(self.clips("voices"), 20, *ENGLISH)

    def talk(self) -> Score:
        return self.within(self.clips("talk"), TALK_TARGETS[self.model], *ENGLISH)

    def song(self) -> Score:
        return self.within(self.clips("song"), 55, "-l", "es", normal=BasicTextNormalizer())

    def within(
        self, clips: dict[Path, str], target: float, *flags: str, normal: Callable[[str], str] = normalise
    ) -> Score:
        results = self.transcribe(clips, *flags)
        score = wer(clips.values(), results, normal)
        return f"WER {score:.1f}, {gaps(results)} gaps", score <= target and gaps(results) == 0

    def edges(self) -> Score:
        files = mixes.fragments(self.speech, self.runners.scratch)
        results = self.transcribe(files, *ENGLISH)
        clipped = 0
        for result, plain in zip(results, self.transcribe(files, *ENGLISH, "--plain"), strict=True):
            ours, whole = normalise(result["text"]).split(), normalise(plain["text"]).split()
            clipped += 0 < len(whole) - len(ours) <= 2 and ours in (whole[-len(ours) :], whole[: len(ours)])
        return f"{clipped} clipped, {gaps(results)} gaps", clipped + lost(results) + gaps(results) == 0

    def noisy(self) -> Score:
        return self.beside_plain(mixes.noisy(self.speech, self.clips("music"), self.runners.scratch))

    def fillers(self) -> Score:
        monologues = {file: text for file, text in self.clips("talk").items() if "monologue" in file.name}
        # With this prompt, Whisper writes the fillers out.
        flags = ("--initial-prompt", "Um, so, uh, I think, um, yes.", "--timestamps", "word")
        timed = Rows(self.runners, self.speech, "whisper-base").transcribe(monologues, *flags)
        words = [[word for segment in result["segments"] for word in segment["words"]] for result in timed]
        return self.beside_plain(mixes.hesitant(monologues, words, self.runners.scratch))

    def test_clean(self) -> Score:
        return self.beside_plain(read_manifest(self.speech / "test-clean.tsv"))

    def test_other(self) -> Score:
        return self.beside_plain(read_manifest(self.speech / "test-other.tsv"))

    def beside_plain(self, clips: dict[Path, str]) -> Score:
        results = self.transcribe(clips, *ENGLISH)
        plains = self.transcribe(clips, *ENGLISH, "--plain")
        ours, plain = wer(clips.values(), results), wer(clips.values(), plains)
        both = zip(clips.values(), results, plains, strict=True)
        more = max(errors(text, result) - errors(text, other) for text, result, other in both)
        figures = f"WER {ours:.2f}, plain {plain:.2f}, at most {more} more errors in a clip, {gaps(results)} gaps"
        return figures, (ours <= plain + 0.5 or more <= 2) and gaps(results) == 0

    def interludes(self) -> Score:
        clips = mixes.utterances(self.speech, 16)
        results = self.transcribe([mixes.interludes(clips, self.clips("music"), self.runners.scratch)], *ENGLISH)
        ours = wer([" ".join(clips.values())], results)
        alone = wer(clips.values(), self.transcribe(clips, *ENGLISH, "--plain"))
        return f"WER {ours:.1f}, alone {alone:.1f}, {gaps(results)} gaps", ours <= alone + 2 and gaps(results) == 0

    def timing(self) -> Score:
        clips = mixes.utterances(self.speech, 10)
        file, turns = mixes.waits(clips, self.runners.everyday / "music/kitchen.opus", self.runners.scratch)
        results = self.transcribe([file], *ENGLISH, "--timestamps", "word")
        words = [word for segment in results[0]["segments"] for word in segment["words"]]
        astray = sum(not any(start <= word["start"] and word["end"] <= end for start, end in turns) for word in words)
        is_kept = len(words) >= 0.95 * len(" ".join(clips.values()).split())
        return f"{astray} of {len(words)} words in the waits", astray == 0 and is_kept and gaps(results) == 0

    def languages(self) -> Score:
        clips = dict(row for i, row in enumerate(self.clips("languages").items()) if i % 5 < 2)
        results = self.transcribe([mixes.in_turn(clips, self.runners.scratch)])
        ours = wer([" ".join(clips.values())], results, BasicTextNormalizer())
        alone = wer(clips.values(), self.transcribe(clips), BasicTextNormalizer())
        return f"WER {ours:.1f}, alone {alone:.1f}, {gaps(results)} gaps", ours <= alone + 5 and gaps(results) == 0

    def chapters_streamed(self) -> Score:
        return self.beside_files(joined_chapters(self.speech, self.runners.scratch))

    def speakers_streamed(self) -> Score:
        """The target holds for both sets together: where the cuts fall moves test-other's WER by a whole point."""
        sets = [joined_speakers(self.speech / f"test-{name}.tsv", self.runners.scratch) for name in ("clean", "other")]
        return self.beside_files(*sets)

    def beside_files(self, *sets: dict[Path, str]) -> Score:
        clips = {file: text for own in sets for file, text in own.items()}
        # The larger models would take an hour over their partials, so they get none.
        partials = ["--partial-interval-ms=60000"] * (not self.model.startswith("moonshine"))
        streamed, whole = self.transcribe(clips, *ENGLISH, *STREAM, *partials), self.transcribe(clips, *ENGLISH)

        def scores(own: dict[Path, str]) -> list[float]:
            return [wer(own.values(), [r for r in results if Path(r["file"]) in own]) for results in (streamed, whole)]

        parts = [clips, *sets] if len(sets) > 1 else [clips]
        each = "; ".join("{:.2f}, as files {:.2f}".format(*scores(own)) for own in parts)
        return f"WER {each}, {gaps(streamed)} gaps", scores(clips)[0] <= scores(clips)[1] + 0.3


COMMON = [Rows.words, Rows.sounds, Rows.voices, Rows.talk, Rows.edges, Rows.noisy, Rows.interludes, Rows.timing]
COMMON += [Rows.fillers, Rows.test_clean, Rows.test_other, Rows.words_streamed, Rows.sounds_streamed]
LONG_STREAMS = [Rows.chapters_streamed, Rows.speakers_streamed]
ROWS: dict[str, list[Any]] = {
    "moonshine-tiny": COMMON + LONG_STREAMS,
    "moonshine-base": COMMON + LONG_STREAMS,
    "whisper-base": [*COMMON, Rows.languages, Rows.song, *LONG_STREAMS],
    "whisper-small": [Rows.sounds, Rows.talk, Rows.interludes],
    PARAKEET: [*COMMON, Rows.languages, Rows.chapters_streamed],
}


def everyday(runners: Runners, speech: Path) -> None:
    print("\n| Model | Row | Figures | Target met |\n|---|---|---|---|")
    for model, rows in ROWS.items():
        for row in rows:
            name = row.__name__.replace("_", "-")
            if re.search(runners.rows, f"{model} {name}"):
                figures, is_met = row(Rows(runners, speech, model))
                print(f"| {model} | {name} | {figures} | {'yes' if is_met else 'NO'} |", flush=True)
