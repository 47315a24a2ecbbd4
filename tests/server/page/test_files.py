"""Files on the page: choosing, queueing, stopping, playing and downloading them."""

import json

import numpy as np
import pytest
from actions import button, choose, download, downloaded, expect_problem, player, text, upload
from playwright.sync_api import expect
from serving import (
    CLIP,
    GERMAN,
    MOONSHINE,
    MOSS,
    PCM,
    ROOT,
    SPEAKER_MODEL,
    WHISPER,
    WORDS,
    cli,
    eventually,
    serve,
    talk,
    wav,
    words,
)

RECORD_WEBM = """async () => {
    const recorder = new MediaRecorder(await navigator.mediaDevices.getUserMedia({ audio: true }));
    const parts = [];
    recorder.ondataavailable = ({ data }) => parts.push(data);
    recorder.start(500);
    setTimeout(() => recorder.stop(), 4000);
    await new Promise((resolve) => (recorder.onstop = resolve));
    return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}"""


@pytest.fixture(scope="module")
def half_hour(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "long.wav"
    path.write_bytes(wav(np.tile(PCM, 174))[1])
    return path


def test_a_file_gives_words_that_play_and_download(page):
    upload(page)
    assert words(text(page)) == WORDS
    assert download(page, "SRT") == cli(MOONSHINE, CLIP, "--format", "srt")
    button(page, "children").click()
    assert 7.8 < player(page, "currentTime") < 9.5
    button(page, "The").focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.textContent") == "river"
    assert 3.5 < player(page, "currentTime") < 5


def test_speakers_get_their_own_colours(page):
    page.select_option("#model", MOSS)
    upload(page, *talk("long")[0])
    colours = page.locator(".turn b").evaluate_all("labels => labels.map(label => getComputedStyle(label).color)")
    assert len(set(colours)) == 3
    assert download(page, "RTTM").count("SPEAKER clip 1") == 10


def test_a_browsers_own_recording_has_a_length_and_downloads(page):
    upload(page, "memo.webm", bytes(page.evaluate(RECORD_WEBM)))
    assert page.inner_text("#clock") in ("0:00 / 0:03", "0:00 / 0:04")
    assert 3 < json.loads(download(page, "JSON"))["duration"] < 5
    assert words(download(page, "Text")) == words(text(page)) != ""


def test_a_long_file_can_be_stopped_and_keeps_its_text(page, server, half_hour):
    page.set_input_files("#file", half_hour)
    expect(page.locator(".turn").nth(20)).to_be_attached()
    expect(button(page, "SRT")).to_be_in_viewport()
    assert downloaded(page, "SRT").suggested_filename == "long.partial.srt"
    button(page, "Stop").click()
    expect(page.locator("#status")).to_contain_text("Stopped")
    expect(page.locator("#gaps")).to_contain_text("to 30:05")
    saved = json.loads(download(page, "JSON"))
    assert (saved["language"], [gap["kind"] for gap in saved["gaps"]]) == ("en", ["cancelled"])
    assert words(saved["text"]) == words(text(page))
    assert server.metric("open_requests") == 0


def test_speakers_are_labelled_with_any_model_and_stopping_keeps_them(visit, half_hour):
    with serve([MOONSHINE], SPEAKER_MODEL) as server:
        page = visit(server)
        page.get_by_label("Label speakers").check()
        upload(page, *talk("swapped")[0])
        assert set(page.locator(".turn b").all_text_contents()) == {"Speaker 1", "Speaker 2"}
        page.set_input_files("#file", half_hour)
        eventually(lambda: server.metric("audio_seconds_total") > 100)
        button(page, "Stop").click()
        expect(page.locator("#status")).to_contain_text("Stopped")
        assert download(page, "Text").startswith("S1: The morning train")


def test_a_reload_midway_keeps_the_text_and_calls_it_incomplete(page, half_hour):
    page.set_input_files("#file", half_hour)
    expect(page.locator(".turn").nth(20)).to_be_attached()
    page.reload()
    expect(page.locator("#gaps")).to_contain_text("to 30:05")
    assert words(text(page)).startswith(WORDS)


def test_another_model_runs_again_and_each_text_says_who_wrote_it(page):
    choose(page, ("german.flac", GERMAN.read_bytes()))
    expect_problem(page, "a language that this model lacks")
    expect(page.locator("#origin")).to_contain_text("moonshine-tiny (English only)")
    assert json.loads(download(page, "JSON"))["gaps"][0]["kind"] == "foreign_speech"
    page.select_option("#model", WHISPER)
    page.select_option("#language", "de")
    button(page, "Run again").click()
    expect(page.locator("#status")).to_contain_text("Done")
    expect(page.locator("#origin")).to_have_text("Written by whisper-base · German")
    assert words(text(page)).startswith("guten morgen")
    assert json.loads(download(page, "JSON"))["language"] == "de"
    expect(page.locator("#list li")).to_have_count(2)


def test_a_vocabulary_is_used_and_remembered(page):
    page.get_by_label("Vocabulary").fill("Ada Lovelace, harbor")
    page.reload()
    upload(page)
    assert "harbor" in text(page)


def test_a_text_file_is_explained_and_costs_no_text(page):
    upload(page)
    dropped = page.evaluate_handle(
        "() => { const drop = new DataTransfer(); drop.items.add(new File(['Buy milk'], 'notes.txt')); return drop; }"
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect_problem(page, "notes.txt: It is not a recording that the server can read. Choose audio or video")
    assert words(text(page)) == WORDS


def test_several_files_are_queued_and_a_bad_one_stops_no_other(page):
    choose(page, ("a.wav", CLIP.read_bytes()), ("bad.wav", b"no sound"), ("b.wav", wav(PCM[:47_000])[1]))
    expect(page.locator("#status")).to_have_text("Done with b.wav.")
    expect(page.locator("#queue")).to_contain_text("bad.wavfailed")
    assert (page.inner_text("#name"), words(text(page))) == ("a.wav", WORDS)
    page.get_by_title("b.wav").click()
    expect(page.locator("#name")).to_have_text("b.wav")
    assert words(text(page)) == "the morning train left the station at seven"


def test_a_stopped_server_is_explained_and_the_text_stays(visit, half_hour):
    with serve([MOONSHINE]) as server:
        page = visit(server)
        page.set_input_files("#file", half_hour)
        expect(page.locator(".turn").nth(20)).to_be_attached()
        page.locator(".turn").nth(20).scroll_into_view_if_needed()
        server.kill()
        expect_problem(page, "The server went away during long.wav. The text so far is kept.")
        choose(page, ("a.wav", CLIP.read_bytes()))
        expect_problem(page, "The server does not answer. Check that it is running")
        button(page, "Copy").click()
        expect(page.locator("#status")).to_have_text("Copied.")
        assert words(page.evaluate("navigator.clipboard.readText()")).startswith(WORDS)


@pytest.mark.parametrize("name", ["alac.m4a", "clip.aiff"])
def test_a_format_that_the_browser_cannot_play_gets_a_note(page, name):
    upload(page, name, (ROOT / "tests/formats" / name).read_bytes())
    expect(page.locator("#sound-note")).to_be_visible()
    page.locator(".word").first.click()
    expect(page.locator("#status")).to_contain_text("cannot play this file's format")


def test_the_speed_of_playback(page):
    upload(page)
    page.select_option("#speed", "1.5")
    upload(page, "next.wav")
    button(page, "Play").click()
    assert (player(page, "playbackRate"), player(page, "paused")) == (1.5, False)


def test_an_allowed_origins_page_can_transcribe(browser, server):
    with serve([MOONSHINE], "--api-key=secret", f"--allow-origin={server.url}") as other:
        page = browser.new_page(bypass_csp=True)
        page.goto(server.url)
        post = """async ([url, bytes]) => {
            const body = new FormData();
            body.append("file", new Blob([Uint8Array.from(bytes)]));
            const headers = { Authorization: "Bearer secret", "X-Client": "notes" };
            return (await fetch(`${url}/v1/audio/transcriptions`, { method: "POST", body, headers })).json();
        }"""
        assert words(page.evaluate(post, [other.url, list(wav(PCM[:47_000])[1])])["text"]).startswith("the morning")
        page.close()
