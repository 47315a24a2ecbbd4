"""The microphone on the page. The browser's fake one plays the clip in a loop."""

import json
import time

import pytest
import soundfile
from actions import button, download, downloaded, expect_problem, text
from playwright.sync_api import expect
from serving import MOONSHINE, WORDS, serve, words

AT_44_KHZ = "AudioContext = class extends AudioContext { constructor() { super({ sampleRate: 44100 }); } };"


def speak_until(page, word):
    button(page, "Speak").click()
    expect(page.locator(".word").filter(has_text=word).first).to_be_attached()


def stop(page):
    button(page, "Stop").dblclick()
    expect(page.locator("#status")).to_have_text("Done.")
    assert not page.evaluate("isMicrophoneOn()")


def test_twenty_seconds_are_twenty_seconds_and_the_text_follows(visit, server):
    page = visit(server, AT_44_KHZ)
    page.set_viewport_size({"width": 360, "height": 640})
    button(page, "Speak").click()
    expect(page.locator("#status")).to_contain_text("Listening")
    started = time.monotonic()
    expect(page.locator(".tentative").first).to_be_attached()
    page.wait_for_timeout(1000 * (started + 20 - time.monotonic()))
    expect(page.locator(".word").last).to_be_in_viewport()
    assert page.evaluate("scrollY") > 0
    spoken = time.monotonic() - started
    stop(page)
    # The fake microphone plays from the moment that it is opened, a little before the page listens.
    assert WORDS.partition("station")[2] in words(text(page))
    assert words(download(page, "Text")) == words(text(page))
    sound = soundfile.info(downloaded(page, "Sound").path())
    assert (sound.samplerate, sound.duration) == (44_100, pytest.approx(spoken, abs=1))
    assert json.loads(download(page, "JSON"))["duration"] == pytest.approx(sound.duration, abs=0.001)
    assert page.inner_text("#clock") == f"0:00 / 0:{int(sound.duration)}"
    expect(page.locator("#play")).to_be_enabled()


def test_speaking_again_adds_to_the_text_and_the_sound(page):
    speak_until(page, "river")
    stop(page)
    first = json.loads(download(page, "JSON"))
    page.reload()
    expect(page.locator("#play")).to_be_enabled()
    button(page, "Speak").click()
    expect(page.locator(".turn").nth(len(first["segments"]))).to_contain_text("station")
    stop(page)
    both = json.loads(download(page, "JSON"))
    assert both["segments"][: len(first["segments"])] == first["segments"]
    assert both["segments"][len(first["segments"])]["start"] >= first["duration"]
    assert soundfile.info(downloaded(page, "Sound").path()).duration == pytest.approx(both["duration"], abs=0.001)


def test_a_second_tab_waits_and_then_goes_on_from_the_first(visit, server):
    first = visit(server)
    speak_until(first, "station")
    second = visit(server)
    button(second, "Speak").click()
    expect_problem(second, "Another tab")
    expect(first.locator(".word").filter(has_text="children").first).to_be_attached()
    stop(first)
    before = json.loads(download(first, "JSON"))
    button(second, "Speak").click()
    expect(second.locator(".turn").nth(len(before["segments"]))).to_contain_text("station")
    stop(second)
    first.reload()
    expect(first.locator("#play")).to_be_enabled()
    after = json.loads(download(first, "JSON"))
    assert (after["segments"][: len(before["segments"])], "gaps" in after) == (before["segments"], False)
    assert soundfile.info(downloaded(first, "Sound").path()).duration == pytest.approx(after["duration"], abs=0.001)


def test_a_reload_keeps_the_words_that_were_being_spoken(page):
    speak_until(page, "river")
    page.reload()
    expect(page.locator("#gaps")).to_contain_text("cut off")
    assert "station" in text(page)


def test_without_the_server_the_text_stays_and_the_microphone_is_off(visit):
    with serve([MOONSHINE]) as server:
        page = visit(server)
        speak_until(page, "river")
        assert page.evaluate("isMicrophoneOn()")
        server.kill()
        expect_problem(page, "Your text is kept")
        button(page, "Speak").click()
        expect_problem(page, "The server does not answer")
        assert "station" in text(page)
        assert not page.evaluate("isMicrophoneOn()")
        assert soundfile.info(downloaded(page, "Sound").path()).duration > 3


def test_a_missing_key_a_wrong_one_and_one_with_any_sign(visit):
    key = "a/b+c=, d=="
    with serve([MOONSHINE], f"--api-key={key}") as server:
        page = visit(server)
        button(page, "Speak").click()
        expect_problem(page, "Enter this server's API key")
        expect(button(page, "Speak")).to_be_enabled()
        assert not page.evaluate("isMicrophoneOn()")
        for wrong in ("guess", "ключ"):
            button(page, "Dismiss").click()
            page.get_by_label("API key").fill(wrong)
            page.keyboard.press("Enter")
            expect_problem(page, "That API key is wrong")
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_be_hidden()
        speak_until(page, "river")
        stop(page)


def test_a_refused_microphone_is_explained(page, server):
    page.context.clear_permissions()
    page.context.grant_permissions([])
    button(page, "Speak").click()
    expect_problem(page, "The microphone is blocked. Allow it")
    expect(page.locator("#list li")).to_have_count(0)
