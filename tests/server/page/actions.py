"""What a person does on the page, and sees there."""

import json

from playwright.sync_api import expect
from serving import CLIP


def choose(page, *files):
    page.set_input_files("#file", [{"name": name, "mimeType": "audio/wav", "buffer": data} for name, data in files])


def upload(page, name="harbour.wav", data=None):
    choose(page, (name, data or CLIP.read_bytes()))
    expect(page.locator("#status")).to_have_text(f"Done with {name}.")


def upload_scripted(page, segments, name="scripted.wav", data=None):
    """The server's answer is replaced by these segments."""
    events = [{"segment": segment} for segment in segments]
    events.append({"type": "transcript.text.done", "duration": segments[-1]["end"], "languages": []})
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    page.route("**/v1/audio/transcriptions", lambda route: route.fulfill(body=body))
    upload(page, name, data)
    expect(page.locator(".turn")).to_have_count(len(segments))


def segment(start, text, confidence=1, **more):
    """Each word takes half a second."""
    timed = [
        {"word": word, "start": start + i / 2, "end": start + (i + 1) / 2, "confidence": confidence}
        for i, word in enumerate(text.split())
    ]
    return {"start": start, "end": timed[-1]["end"], "text": text, "words": timed, **more}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def text(page):
    return " ".join(filter(None, page.locator(".turn p").all_text_contents()))


def downloaded(page, label):
    with page.expect_download() as pending:
        button(page, label).click()
    return pending.value


def download(page, label):
    return downloaded(page, label).path().read_text()


def correct(page, word, replacement):
    button(page, word).first.dblclick()
    page.keyboard.press("Delete")
    page.keyboard.insert_text(replacement)
    page.keyboard.press("Enter")


def player(page, field):
    return page.evaluate(f"document.querySelector('audio').{field}")


def expect_problem(page, message):
    expect(page.locator("#problem")).to_contain_text(message)
    expect(page.locator("#problem")).to_be_in_viewport(ratio=1)
