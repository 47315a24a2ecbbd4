"""The web page in headless Chromium, which must be on the PATH or named by CHROMIUM."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import CLIP

expect.set_options(timeout=60_000)

# Lets a test ask whether the microphone is on.
WATCH_MICROPHONE = """
    const tracks = [];
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (wishes) => {
        const stream = await open(wishes);
        tracks.push(...stream.getTracks());
        return stream;
    };
    window.isMicrophoneOn = () => tracks.some((track) => track.readyState === "live");
"""


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "these tests need Chromium"
    microphone = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={CLIP}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=microphone)


@pytest.fixture
def visit(browser):
    """Opens a server's page. The test fails if that throws, shows an alert, or asks anything of another site."""
    context = browser.new_context(permissions=["microphone", "clipboard-read", "clipboard-write"])
    problems = []

    def open_page(server, script=""):
        def check_request(request):
            if not request.url.removeprefix("blob:").startswith(server.url):
                problems.append(request.url)

        def answer(dialog):
            if dialog.type != "confirm":
                problems.append(dialog.message)
            dialog.accept()

        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", answer)
        page.on("request", check_request)
        page.add_init_script(WATCH_MICROPHONE + script)
        page.goto(server.url)
        expect(page.locator("#model option, #key:visible").first).to_be_attached()
        return page

    yield open_page
    context.close()
    assert not problems


@pytest.fixture
def page(visit, server):
    return visit(server)
