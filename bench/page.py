"""The suites for the web page: its pauses on three hours of text, and what its doubtful words are worth."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
from playwright.sync_api import Page, expect, sync_playwright
from recordings import looped_chapters
from rows import PARAKEET
from runners import Runners, output
from serving import TINY, serve
from wer import normalise, read_manifest

WATCH_FRAMES = """
    let last;
    window.longestPause = 0;
    const tick = () => {
        const now = performance.now();
        longestPause = Math.max(longestPause, now - (last ?? now));
        last = now;
        requestAnimationFrame(tick);
    };
    requestAnimationFrame(tick);
"""


def click(page: Page, target: str, count: int = 1, share: float = 0.5) -> None:
    """`target` is a script that gives an element. Playwright's locators would pause the page themselves."""
    box = page.evaluate(f"{target}.getBoundingClientRect()")
    page.mouse.click(box["x"] + share * box["width"], box["y"] + box["height"] / 2, click_count=count)
    page.wait_for_timeout(300)


def actions(page: Page) -> dict[str, Callable[[int], None]]:
    """Each is done ten times, and is told which time it is."""
    turn = "document.elementFromPoint(innerWidth / 2, innerHeight / 2).closest('.turn')"

    def scroll(index: int) -> None:
        for distance in (200, 200, 600, 5000 * index):
            page.mouse.wheel(0, distance)
            page.wait_for_timeout(80)

    def seek(index: int) -> None:
        click(page, "timeline", share=(0.05 + 0.37 * index) % 1)

    def correct(index: int) -> None:
        click(page, f"{turn}.querySelector('.word')", count=2)
        page.keyboard.type(f"mended{index}\n", delay=30)

    def rename(index: int) -> None:
        click(page, f"{turn}.querySelector('.speaker')")
        page.keyboard.type(f"Name{index}\n", delay=30)

    def search(index: int) -> None:
        click(page, "search", count=3)
        page.keyboard.type(["the", "and he", "e"][index % 3] + "\n\n", delay=60)

    return {"scroll": scroll, "seek and play": seek, "correct": correct, "name a speaker": rename, "search": search}


def page_pauses(runners: Runners, speech: Path) -> None:
    """The longest time between two frames."""
    recording = next(iter(looped_chapters(speech, runners.scratch, 3 * 3600)))
    with serve(runners, [TINY]) as (client, _), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(WATCH_FRAMES)
        page.goto(str(client.base_url))
        page.set_input_files("#file", recording)
        page.wait_for_function(
            "() => document.getElementById('status').textContent.startsWith('Done') || problem.textContent",
            timeout=0,
            polling=1000,
        )
        turns, words = page.evaluate("['.turn', '.word'].map((name) => document.querySelectorAll(name).length)")
        print(f"\nThree hours: {turns} turns, {words} words\n\n| Action | Longest pause, ms |\n|---|--:|")

        def report(name: str) -> None:
            page.wait_for_timeout(500)
            print(f"| {name} | {page.evaluate('longestPause'):.0f} |", flush=True)
            page.evaluate("longestPause = 0")

        report("transcribe, with the server on the same cores")
        page.reload()
        page.wait_for_function(f"() => document.getElementsByClassName('turn').length === {turns}", polling=200)
        report("open after a reload")
        page.mouse.move(700, 400)
        for name, action in actions(page).items():
            for index in range(10):
                action(index)
            report(name)
        expect(page.locator(".word", has_text="mended9")).to_have_count(1)
        expect(page.locator(".speaker", has_text="Name9").first).to_be_attached()


def doubtful(runners: Runners, speech: Path) -> None:
    """How often a word below a confidence is wrong, and how many of the wrong words that finds."""
    references = read_manifest(speech / "test-other.tsv") | read_manifest(runners.everyday / "talk.tsv")
    print(
        "\n| Model | Half | Below | Marked, % | Of those wrong, % | Of the wrong marked, % |\n|---|---|--:|--:|--:|--:|"
    )
    for model in ("moonshine-tiny", "whisper-base", PARAKEET):
        command = [runners.cli, "-q", "-m", runners.gguf(f"{model}-Q8_0"), "--timestamps=word", "--format=jsonl"]
        lines = output([*command, *references]).stdout.splitlines()
        scored = [scored_words(json.loads(line), text) for line, text in zip(lines, references.values(), strict=True)]
        for half, files in (("first", scored[::2]), ("second", scored[1::2])):
            confidence, is_wrong = np.array([word for words in files for word in words]).T
            for threshold in (0.3, 0.5, 0.7, 0.9):
                marked = confidence < threshold
                shares = (marked.mean(), is_wrong[marked].mean(), marked[is_wrong == 1].mean())
                print(f"| {model} | {half} | {threshold} |", *(f"{100 * share:.0f} |" for share in shares))


def scored_words(transcript: dict[str, Any], reference: str) -> list[tuple[float, bool]]:
    """Each word's confidence, and whether the reference has something else there."""
    words = [word for segment in transcript["segments"] for word in segment["words"]]
    parts = [(part, word["confidence"]) for word in words for part in normalise(word["word"]).split()]
    (chunks,) = jiwer.process_words(normalise(reference), " ".join(part for part, _ in parts)).alignments
    return [
        (parts[i][1], chunk.type != "equal") for chunk in chunks for i in range(chunk.hyp_start_idx, chunk.hyp_end_idx)
    ]
