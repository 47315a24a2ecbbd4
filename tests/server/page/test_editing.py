"""Finishing a transcript on the page, and finding it again."""

import json

import numpy as np
from actions import button, correct, download, segment, text, upload, upload_scripted
from playwright.sync_api import expect
from serving import WORDS, wav, words

COUNT_RECORDS = """async () => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await done(indexedDB.open("transcribe"));
    const count = (name) => done(database.transaction(name).objectStore(name).count());
    return Promise.all([...database.objectStoreNames].map(count));
}"""


def saved_words(page):
    segments = json.loads(download(page, "JSON"))["segments"]
    return [(word["word"], word["start"], word["end"]) for segment in segments for word in segment["words"]]


def label(page, turn, name=None, speaker=None):
    page.locator(".speaker").nth(turn).click()
    if speaker:
        page.get_by_label("Who says this").select_option(label=speaker)
    if name:
        page.get_by_label("Their name").fill(name)
    button(page, "Save").click()


def test_a_correction_keeps_its_times_and_reaches_every_download(page):
    upload(page)
    before = saved_words(page)
    correct(page, "train", "tram")
    assert saved_words(page) == [(word.replace("train", "tram"), *times) for word, *times in before]
    for name in ("Text", "SRT", "VTT", "TSV"):
        assert "morning tram left" in download(page, name)
    page.reload()
    expect(page.locator("#transcript")).to_contain_text("morning tram left")


def test_a_word_can_become_several_or_none_and_be_brought_back(page):
    upload_scripted(page, [segment(0, "one two three"), segment(2, "um")])
    correct(page, "two", "to a")
    correct(page, "um", "")
    assert saved_words(page) == [("one", 0, 0.5), ("to", 0.5, 0.75), ("a", 0.875, 1), ("three", 1, 1.5)]
    button(page, "one").focus()
    page.keyboard.press("F2")
    page.keyboard.type("never mind")
    page.keyboard.press("Escape")
    assert text(page) == "one to a three"
    button(page, "Close").click()
    page.get_by_title("scripted.wav").click()
    button(page, "Undo").click()
    page.keyboard.press("Control+z")
    assert text(page) == "one two three um"


def test_with_correct_pressed_a_click_goes_from_word_to_word(page):
    upload_scripted(page, [segment(0, "one two three")])
    button(page, "Correct").click()
    for word, replacement in [("one", "no one"), ("three", "tree")]:
        button(page, word).click()
        page.keyboard.type(replacement)
    assert download(page, "Text") == "no one two tree\n"


def test_text_without_spaces_or_word_times_is_corrected_too(page):
    upload_scripted(page, [{"start": 0, "end": 3, "text": "今天天汽很好。OK then"}])
    correct(page, "汽", "气")
    assert download(page, "Text") == "今天天气很好。OK then\n"


def test_doubtful_words_are_marked_until_they_are_corrected(page):
    upload_scripted(page, [segment(0, "a sure start"), segment(2, "wreck anise", confidence=0.2)])
    assert page.locator(".doubtful").all_text_contents() == ["wreck", "anise"]
    for expected in ("wreck", "anise", "wreck"):
        button(page, "2 doubtful").click()
        assert page.evaluate("document.activeElement.textContent") == expected
    correct(page, "anise", "a nice")
    expect(button(page, "1 doubtful")).to_be_visible()


def test_speakers_are_labelled_renamed_and_copied(page):
    upload_scripted(page, [segment(0, "Hello.", speaker=1), segment(2, "Hi."), segment(4, "Bye.", speaker=1)])
    page.locator(".speaker").first.click()
    page.keyboard.type("Nobody")
    button(page, "Cancel").click()
    assert page.locator(".turn b").first.inner_text() == "Speaker 1"
    label(page, 0, "Ann")
    label(page, 1, "Bo", "Someone new")
    assert page.locator(".turn b").all_text_contents() == ["Ann", "Bo", "Ann"]
    label(page, 2, speaker="Bo")
    assert download(page, "Text") == "Ann: Hello.\n\nBo: Hi. Bye.\n"
    button(page, "Copy").click()
    expect(page.locator("#status")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == "Ann: Hello.\nBo: Hi.\nBye."


def test_search_reaches_across_turns_and_ignores_case_and_accents(page):
    filler = [segment(10 + i, "and so") for i in range(200)]
    upload_scripted(page, [segment(0, "At the Café,"), segment(2, "noir (really)"), *filler, segment(300, "cafe noir")])
    page.get_by_role("searchbox").press_sequentially("cafe noir")
    expect(page.locator("#matches")).to_have_text("1 of 2")
    assert page.locator(".found").all_text_contents() == ["Café,", "noir"]
    page.keyboard.press("Enter")
    expect(page.locator(".turn").last.locator(".found").first).to_be_in_viewport()
    page.get_by_role("searchbox").fill("$^+")
    expect(page.locator("#matches")).to_have_text("No match")


def test_the_text_follows_a_seek_and_the_sound(page):
    sound = wav(np.zeros(8000 * 600, np.int16), 8000)[1]
    upload_scripted(page, [segment(i, f"line {i}") for i in range(600)], data=sound)
    timeline = page.locator("#timeline")
    timeline.click(position={"x": timeline.bounding_box()["width"] * 0.8, "y": 10})
    expect(page.locator(".heard")).to_be_in_viewport()
    expect(page.get_by_text("480", exact=True)).to_be_in_viewport()
    page.select_option("#speed", "2")
    expect(page.get_by_text("496", exact=True)).to_be_in_viewport()


def test_earlier_transcripts_are_found_again_and_can_be_deleted(page):
    for name in ("a.wav", "b.wav", "c.wav"):
        upload(page, name)
    page.reload()
    expect(page.locator("#name")).to_have_text("c.wav")
    page.get_by_title("a.wav").click()
    expect(page.locator("#name")).to_have_text("a.wav")
    expect(page.locator("#play")).to_be_enabled()
    assert words(text(page)) == WORDS
    button(page, "Delete a.wav").click()
    expect(page.locator("#list li")).to_have_count(2)
    expect(page.locator("#result")).to_be_hidden()
    assert page.evaluate(COUNT_RECORDS)[1:] == [2, 2]
    button(page, "Delete all").click()
    expect(page.locator("#list li")).to_have_count(0)
    assert page.evaluate(COUNT_RECORDS) == [0, 0, 0]


def test_two_tabs_keep_each_others_corrections(visit, server):
    first = visit(server)
    upload_scripted(first, [segment(0, "one two three", speaker=1)])
    second = visit(server)
    correct(first, "one", "won")
    expect(button(second, "won")).to_be_visible()
    correct(second, "three", "tree")
    label(second, 0, "Ann")
    expect(first.locator(".turn b")).to_have_text("Ann")
    first.reload()
    expect(first.locator(".turn p")).to_have_text("won two tree")
    button(second, "Delete all").click()
    expect(first.locator("#result")).to_be_hidden()
    expect(first.locator("#list li")).to_have_count(0)


def test_without_storage_the_page_says_so_and_works(visit, server):
    page = visit(server, "indexedDB.open = () => { throw new DOMException('off', 'SecurityError'); };")
    expect(page.locator("#problem")).to_contain_text("storage is full or turned off")
    upload(page)
    assert words(download(page, "Text")) == WORDS


def test_markup_stays_text(page):
    markup = "<script>alert(1)</script><img/src=x/onerror=alert(2)>"
    upload_scripted(page, [segment(0, f"{markup} word")], f"{markup}.wav")
    correct(page, "word", markup)
    label(page, 0, markup)
    for _ in range(2):
        expect(page.locator(".turn b")).to_have_text(markup)
        assert (page.inner_text("#name"), text(page)) == (f"{markup}.wav", f"{markup} {markup}")
        assert page.locator("body script, body img").count() == 0
        page.reload()
    assert "<script" not in download(page, "VTT")
