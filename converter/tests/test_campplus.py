"""CAM++'s checkpoint, from a file and from a stand-in for its makers' hub."""

import pickle
import random
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from conftest import CLI, ROOT, convert, run
from transcribe_convert import ConversionError, open_checkpoint, plan

WEIGHTS = ROOT / "target/test-models/campplus/campplus_cn_en_common.pt"
TRANSCRIBE = (CLI, "-m", ROOT / "target/test-models/moonshine-tiny-Q8_0.gguf", ROOT / "samples/harbour.wav")
PATH = "/api/v1/models/iic/speech_campplus_sv_zh_en_16k-common_advanced/repo?Revision=v1.0.0&FilePath=" + WEIGHTS.name


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It redirects to its storage, and notes each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            self.send_response({PATH: 302, "/storage": 200}.get(self.path, 404))
            self.send_header("Location", "/storage")
            self.end_headers()
            if self.path == "/storage":
                self.wfile.write(server.content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.content = [], WEIGHTS.read_bytes()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_TOKEN", "secret")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
        server.shutdown()


def test_diarize_downloads_once_and_sends_no_token(hub):
    for _ in range(2):
        assert run(*TRANSCRIBE, "--diarize").stdout.startswith("S1: The morning train")
    assert hub.requests == [(PATH, None), ("/storage", None)]
    assert run(CLI, "models").stdout.endswith("; downloaded\n")
    assert run(CLI, "models", "remove", "campplus").returncode == 0


def test_a_download_with_another_hash_is_thrown_away(hub, tmp_path):
    hub.content = hub.content[:-9_000_000] + b"x" + hub.content[-8_999_999:]
    result = run(*TRANSCRIBE, "--diarize")
    assert (result.returncode, result.stdout) == (1, "") and "does not have the known hash" in result.stderr
    assert not list(tmp_path.rglob("*.gguf"))


def test_offline_a_folder_or_a_file_serves(hub, monkeypatch, tmp_path):
    (renamed := tmp_path / "download (1).pt").symlink_to(WEIGHTS)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in run(*TRANSCRIBE, "--diarize").stderr
    for source in (renamed, WEIGHTS.parent):
        assert run(*TRANSCRIBE, "--speaker-model", source).stdout.startswith("S1: The morning train")
    assert hub.requests == []


def with_index(path, index):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", index)
    return path


def test_a_pickle_that_would_run_code_is_refused_by_name(tmp_path):
    class Mischief:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    result = convert(with_index(tmp_path / "bad.pt", pickle.dumps({"a": Mischief()}, 2)), tmp_path / "out.gguf")
    assert result.returncode == 1 and "GLOBAL 'io open', which is not allowed" in result.stderr.replace("_io", "io")
    assert [file.name for file in tmp_path.iterdir()] == ["bad.pt"]


def test_a_damaged_file_is_an_error(tmp_path):
    whole = WEIGHTS.read_bytes()
    for content in (whole[:20_000_000], whole[:9_000_000] + bytes(4096) + whole[9_004_096:], b""):
        (tmp_path / "bad.pt").write_bytes(content)
        result = convert(tmp_path / "bad.pt", tmp_path / "out.gguf")
        assert result.returncode == 1 and result.stderr.startswith("error: ") and result.stderr.count("\n") == 1
        assert not (tmp_path / "out.gguf").exists()


def test_any_change_to_the_index_is_read_or_refused(tmp_path):
    rng, index, read = random.Random(0), zipfile.ZipFile(WEIGHTS).read("archive/data.pkl"), 0
    for _ in range(40):
        changed = bytearray(index)
        changed[rng.randrange(len(index))] = rng.randrange(256)
        with suppress(ConversionError):
            plan(open_checkpoint(str(with_index(tmp_path / "changed.pt", changed))))
            read += 1
    assert read < 20
