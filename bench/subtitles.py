"""How well the chapters' subtitles meet the rules, and how long ten hours take to format."""

import time
from dataclasses import replace
from pathlib import Path

from recordings import joined_chapters
from rows import PARAKEET
from runners import Runners

FUNCTION_WORDS = """a an the about above across after against along among around at before behind below beneath beside
between beyond by down during except for from in inside into like near of off on out over past since through till to
toward towards under until up upon with within without and or but nor so yet as if than that because although though
unless when where whether while"""
"""Articles, prepositions and conjunctions. Some of them are adverbs too, and count all the same."""


def seconds(clock: str) -> float:
    hours, minutes, rest = clock.replace(",", ".").split(":")
    return 3600 * int(hours) + 60 * int(minutes) + float(rest)


def subtitles(runners: Runners, speech: Path) -> None:
    import transcribe

    print("\n| Model | Cues | Lines that end on a function word | Under 5/6 s | Over 20 a second | One word |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in ("whisper-base", PARAKEET, "moonshine-base"):
        model = transcribe.Model(runners.gguf(f"{name}-Q8_0"))
        results = list(model.transcribe_all(joined_chapters(speech, runners.scratch), timestamps="word"))
        cues = [block.splitlines()[1:] for result in results for block in result.to("srt").split("\n\n")[:-1]]
        lines = [line for cue in cues for line in cue[1:]]
        weak = sum(line.split()[-1].lower() in FUNCTION_WORDS.split() for line in lines)
        shown = [(seconds(cue[0][-12:]) - seconds(cue[0][:12]), " ".join(cue[1:])) for cue in cues]
        short = sum(duration < 5 / 6 for duration, _ in shown)
        fast = sum(len(text) > 20.001 * duration for duration, text in shown)
        lone = sum(" " not in text for _, text in shown)
        print(f"| {name} | {len(cues)} | {100 * weak / len(lines):.1f}% | {short} | {fast} | {lone} |", flush=True)

    segments: list[transcribe.Segment] = []
    clock = 0.0
    while clock < 10 * 3600:
        for result in results:
            for segment in result.segments:
                words = [replace(word, start=word.start + clock, end=word.end + clock) for word in segment.words]
                segments.append(replace(segment, start=segment.start + clock, end=segment.end + clock, words=words))
            clock += result.duration
    hours = transcribe.Transcript("", "en", clock, segments)
    print(f"\nTen hours, {sum(len(segment.words) for segment in segments)} words, through Python:")
    for format in ("srt", "vtt", "text", "tsv", "json"):
        started = time.perf_counter()
        hours.to(format)
        print(f"{format}: {time.perf_counter() - started:.2f} s")
