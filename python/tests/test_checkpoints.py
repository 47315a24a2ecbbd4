"""Checkpoints by name, through the installed command line."""

import json
import os
import shutil

import pytest
import transcribe
from conftest import CLI, CLIP, MODELS, has_the_words, run
from huggingface_hub import scan_cache_dir, snapshot_download


@pytest.fixture
def cli(tmp_path):
    def run_cli(*args, cwd=tmp_path, **variables):
        # Nothing is on the PATH, the converter included.
        return run(CLI, *args, cwd=cwd, env=os.environ | {"PATH": "", "HF_HUB_CACHE": tmp_path / "cache"} | variables)

    return run_cli


def test_a_hub_id_is_converted_once_and_then_needs_no_network(cli, tmp_path):
    first = cli("-m", "openai/whisper-tiny", CLIP)
    assert has_the_words(first.stdout.strip())
    assert [line.split(" ")[0] for line in first.stderr.splitlines()] == ["downloading", "converting"]
    assert not scan_cache_dir(tmp_path / "cache").warnings
    shutil.rmtree(tmp_path / "cache/models--openai--whisper-tiny")
    for name in ("openai/whisper-tiny", "whisper-tiny", "tiny"):
        again = cli("-m", name, CLIP, HF_HUB_OFFLINE="1")
        assert (again.stdout, again.stderr) == (first.stdout, "")
    assert transcribe.Model("tiny", cache=tmp_path / "cache", offline=True).name == "whisper-tiny"
    assert cli("models").stdout.count("downloaded: Q8_0") == 1
    assert cli("models", "remove", "tiny").returncode == 0
    assert "HF_HUB_OFFLINE" in cli("-m", "tiny", CLIP, HF_HUB_OFFLINE="1").stderr


def test_a_folder_is_converted_again_when_it_changes_and_its_code_never_runs(cli, tmp_path):
    folder = shutil.copytree(MODELS / "moonshine-tiny", tmp_path / "tuned", ignore=shutil.ignore_patterns("*.ort"))
    for module in ("numpy", "gguf", "transcribe_convert"):
        (folder / f"{module}.py").write_text("raise SystemExit('the checkpoint ran')")
    assert has_the_words(cli("-m", ".", CLIP, cwd=folder).stdout.strip())
    assert cli("-m", "tuned", CLIP).stderr == ""
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "bert"}))
    failed = cli("-m", "tuned", CLIP)
    assert failed.returncode == 1 and "the model type is 'bert'" in failed.stderr
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "it can run code" in cli("-m", "tuned", CLIP).stderr
    assert not [*(tmp_path / "cache").rglob("*.gguf")]


def test_a_fine_tune_without_tokenizer_json_gives_the_same_file(cli, tmp_path):
    source = snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    files = []
    for parent, left_out in (("new", "vocab.json"), ("old", "tokenizer.json")):
        folder = shutil.copytree(source, tmp_path / parent / "tuned", ignore=shutil.ignore_patterns(left_out))
        with open(cli("models", "pull", folder).stdout.strip(), "rb") as file:
            files.append(hash(file.read()))
    assert files[0] == files[1]
