"""The archive that scripts/release builds, from C, under the address sanitizer and beside transcribe.cpp's library."""

import json
import os
import subprocess
import tarfile
from importlib.metadata import files
from pathlib import Path

import pytest
import soundfile

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "target/test-models/moonshine-tiny-Q8_0.gguf"
CLIP = ROOT / "samples/harbour.wav"
CALLS_THE_PEER = """
#include <assert.h>
const char *transcribe_version(void);
__attribute__((constructor)) static void call_the_peer(void) { assert(transcribe_version()[0] == '0'); }
"""


def run(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, encoding="utf-8", check=False, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    [archive] = (ROOT / "target/dist").glob("*.tar.gz")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return next(folder.iterdir())


def build(prefix, source, folder, *, static):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", *["--static"] * static, "tgguf", env=environment).stdout
    flags = flags.replace("-ltgguf", "-l:libtgguf.a") if static else f"{flags} -Wl,-rpath,{prefix}/lib"
    peer = next(file.locate() for file in files("transcribe-cpp-native") if file.name.startswith("libtranscribe.so"))
    (folder / "peer.c").write_text(CALLS_THE_PEER)
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsanitize=address"]
    linked = [peer, f"-Wl,-rpath,{peer.parent}", *flags.split()]
    built = run("cc", *strict, source, folder / "peer.c", *linked, "-o", folder / "program")
    assert built.returncode == 0, built.stderr
    return folder / "program"


@pytest.mark.parametrize("static", [False, True])
def test_the_example_prints_the_words_or_says_why_not(prefix, tmp_path, static):
    example = build(prefix, prefix / "example.c", tmp_path, static=static)
    whole = run(example, MODEL, CLIP)
    assert (whole.returncode, whole.stderr) == (0, "")
    assert "] The morning train left the station" in whole.stdout
    cut = run(example, MODEL, CLIP, '{"max_tokens": 3}')
    assert cut.returncode == 1 and "The morning train" in cut.stdout
    assert cut.stderr.startswith("error: the transcript is incomplete") and cut.stderr.count("\n") == 1


def test_every_other_call(prefix, tmp_path):
    program = build(prefix, ROOT / "capi/tests/calls.c", tmp_path, static=False)
    soundfile.read(CLIP, dtype="float32")[0].tofile(tmp_path / "pcm")
    result = run(program, MODEL, tmp_path / "pcm", MODEL.with_name("campplus-F16.gguf"))
    assert (result.returncode, result.stderr) == (0, "")
    last = json.loads(result.stdout.splitlines()[-1])
    assert last["type"] == "final" and last["text"].endswith("to eat.")


def test_the_shared_library_exports_only_our_prefix(prefix):
    names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", prefix / "lib/libtgguf.so").stdout.split()
    assert len(names) > 15 and all(name.startswith("tgguf_") for name in names)


def test_the_binary_transcribes_and_offers_no_microphone(prefix):
    assert run(prefix / "bin/transcribe-cli", "-m", MODEL, CLIP).stdout.startswith("The morning train")
    assert "  listen " not in run(prefix / "bin/transcribe-cli", "--help").stdout
