"""The web page in headless Chromium, which must be on the PATH or named by CHROMIUM."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import CLIP, MOSS, WORDS, cli, talk, words

expect.set_options(timeout=60_000)


@pytest.fixture
def page(server):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "these tests need Chromium"
    microphone = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={CLIP}%noloop",
    ]
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=chromium, args=microphone).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.on(
            "request",
            lambda request: request.url.removeprefix("blob:").startswith(server.url) or problems.append(request.url),
        )
        page.goto(server.url)
        expect(page.locator("#model option")).to_have_count(3)
        yield page
        assert not problems


def upload(page, name, data):
    page.set_input_files("#file", {"name": name, "mimeType": "audio/wav", "buffer": data})
    expect(page.locator("#status")).to_contain_text("Done")


def text(page):
    return " ".join(page.locator(".turn p").all_inner_texts())


def download(page, label):
    with page.expect_download() as pending:
        page.get_by_role("button", name=label).click()
    return pending.value.path().read_text()


def test_a_file_gives_words_that_play_and_download(page):
    upload(page, "harbour.wav", CLIP.read_bytes())
    assert words(text(page)) == WORDS
    assert download(page, "SRT") == cli("moonshine-tiny", CLIP, "--format", "srt")
    page.get_by_role("button", name="children").click()
    assert 7.8 < page.evaluate("document.querySelector('audio').currentTime") < 9.5
    page.get_by_role("button", name="The", exact=True).focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.textContent") == "river"
    assert 3.5 < page.evaluate("document.querySelector('audio').currentTime") < 5


def test_speakers_get_their_own_colours(page):
    page.select_option("#model", MOSS)
    upload(page, *talk("long")[0])
    assert (
        len(set(page.locator(".turn b").evaluate_all("labels => labels.map(label => getComputedStyle(label).color)")))
        == 3
    )
    assert download(page, "RTTM").count("SPEAKER clip 1") == 10


def test_the_microphone(page):
    page.get_by_role("button", name="Speak").click()
    expect(page.locator(".tentative")).to_be_attached()
    expect(page.locator(".word").last).to_contain_text("eat")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#status")).to_contain_text("Done")
    # The fake microphone plays from the moment that it is opened, a little before the page listens.
    assert words(text(page)).endswith(WORDS.partition("station")[2])
    assert words(download(page, "Text")) == words(text(page))
    expect(page.locator("#play")).to_be_enabled()


def test_markup_in_a_name_or_a_transcript_stays_text(page):
    markup = "<script>alert(1)</script><img src=x onerror=alert(2)>"
    events = f'data: {{"segment": {{"start": 0, "end": 1, "text": "{markup}"}}}}\n\ndata: {{"text": ""}}\n\n'
    page.route("**/v1/audio/transcriptions", lambda route: route.fulfill(body=events))
    upload(page, f"{markup}.wav", CLIP.read_bytes())
    assert (page.inner_text("#name"), text(page)) == (f"{markup}.wav", markup)
    assert page.locator("main script, main img").count() == 0
