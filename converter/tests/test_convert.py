import json
import shutil
import sys

import ml_dtypes
import numpy as np
import pytest
from conftest import CLI, ROOT, TINY, convert, run
from safetensors.numpy import load_file, save_file

from gguf import GGUFReader, GGUFValueType


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "model.safetensors")


def test_it_writes_the_peers_schema(tmp_path):
    assert convert(TINY, tmp_path / "out.gguf").returncode == 0
    file = GGUFReader(tmp_path / "out.gguf")
    for key, types, value in [
        ("general.architecture", [GGUFValueType.STRING], "moonshine"),
        ("stt.moonshine.decoder_start_token_id", [GGUFValueType.UINT32], 1),
        ("stt.moonshine.rope_theta", [GGUFValueType.FLOAT32], 10000),
        ("stt.moonshine.conv_stem.channels", [GGUFValueType.ARRAY, GGUFValueType.INT32], [288, 576, 288]),
        ("tokenizer.ggml.byte_fallback", [GGUFValueType.BOOL], True),
    ]:
        assert (file.fields[key].types, file.fields[key].contents()) == (types, value)
    assert file.fields["tokenizer.ggml.token_type"].contents(slice(4)) == [2, 3, 3, 6]
    tensors = {tensor.name: tensor.data for tensor in file.tensors}
    source = load_file(TINY / "model.safetensors")["model.decoder.layers.3.encoder_attn.o_proj.weight"]
    assert len(tensors) == 160
    assert np.array_equal(tensors["dec.blocks.3.cross_attn.out.weight"], source)


@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "F16"), (ml_dtypes.bfloat16, "BF16")])
def test_it_keeps_the_float_type_and_the_result_runs(tiny, dtype, name):
    edit_weights(tiny, lambda weights: weights.update({key: value.astype(dtype) for key, value in weights.items()}))
    assert convert(tiny, tiny / "out.gguf").returncode == 0
    types = {tensor.name: tensor.tensor_type.name for tensor in GGUFReader(tiny / "out.gguf").tensors}
    assert [types[f"{key}.weight"] for key in ("dec.token_embd", "enc.conv.1", "enc.final_norm")] == [
        name,
        "F16",
        "F32",
    ]
    for kernels in ("tuned", "ggml"):
        done = run(CLI, "-m", tiny / "out.gguf", ROOT / "samples/harbour.wav", "--kernels", kernels)
        assert done.stdout.startswith("The morning train left the station")


def test_it_names_every_tensor_that_is_wrong(tiny):
    def damage(weights):
        del weights["model.encoder.conv2.bias"]
        weights["model.encoder.extra.weight"] = np.zeros(3, np.float32)
        weights["model.decoder.norm.weight"] = np.zeros(7, np.float32)
        weights["proj_out.weight"] = weights["model.decoder.embed_tokens.weight"] + 1

    edit_weights(tiny, damage)
    done = convert(tiny, tiny / "out.gguf")
    assert done.returncode == 1
    assert not (tiny / "out.gguf").exists()
    for problem in ("conv2.bias is missing", "extra.weight is extra", "has shape [7], not [288]", "must be tied"):
        assert problem in done.stderr


def test_a_failure_half_way_keeps_the_earlier_file(tiny):
    edit_weights(tiny, lambda weights: weights.update({"model.decoder.norm.weight": np.full(288, np.nan, np.float32)}))
    (tiny / "out.gguf").write_text("earlier")
    assert "norm.weight holds values that are not finite" in convert(tiny, tiny / "out.gguf").stderr
    assert (tiny / "out.gguf").read_text() == "earlier"


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", lambda text: text.replace(b'"moonshine"', b'"llama"'), "'llama'"),
        ("config.json", lambda text: text.replace(b"hidden_size", b"width"), "lacks 'hidden_size'"),
        ("config.json", lambda text: text.replace(b'"silu"', b'"relu"'), "only 'silu'"),
        ("tokenizer.json", lambda text: text[:100], "cannot read"),
        ("model.safetensors", lambda data: data[:-100], "cut short"),
    ],
)
def test_a_bad_checkpoint_gets_one_line(tiny, file, change, cause):
    (tiny / file).write_bytes(change((tiny / file).read_bytes()))
    done = convert(tiny, tiny / "out.gguf")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert cause in done.stderr


def test_a_sharded_checkpoint_gives_the_same_file(tiny, tmp_path):
    convert(tiny, tmp_path / "whole.gguf")
    weights = load_file(tiny / "model.safetensors")
    (tiny / "model.safetensors").unlink()
    shards = {name: f"{name.split('.')[1]}.safetensors" for name in weights}
    for shard in set(shards.values()):
        save_file({name: values for name, values in weights.items() if shards[name] == shard}, tiny / shard)
    (tiny / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    convert(tiny, tmp_path / "sharded.gguf")
    assert (tmp_path / "sharded.gguf").read_bytes() == (tmp_path / "whole.gguf").read_bytes()


def test_it_does_not_import_torch():
    check = "import sys, transcribe_convert.cli; sys.exit('torch' in sys.modules)"
    assert run(sys.executable, "-c", check).returncode == 0


def test_both_moss_layouts_give_the_same_file(tmp_path):
    native, original = ROOT / "tests/miniature-moss", tmp_path / "miniature-moss"
    shutil.copytree(native, original)
    names = {"audio_tower": "whisper_encoder", "multi_modal_projector": "vq_adaptor.layers"}
    names |= {"layers.linear_1": "layers.0", "layers.linear_2": "layers.2", "layers.norm": "layers.3"}

    def rename(weights):
        for old, new in names.items():
            weights.update({key.replace(old, new): weights.pop(key) for key in list(weights) if old in key})

    edit_weights(original, rename)
    config = json.loads((native / "config.json").read_text())
    audio, text = config["audio_config"], config["text_config"]
    keys = {"hidden_size": "d_model", "num_hidden_layers": "encoder_layers", "intermediate_size": "encoder_ffn_dim"}
    keys |= {"num_attention_heads": "encoder_attention_heads"}
    audio.update({new: audio.pop(old) for old, new in keys.items()})
    text["rope_theta"] = text.pop("rope_parameters")["rope_theta"]
    (original / "config.json").write_text(json.dumps(config))
    for folder, name in ((native, "native.gguf"), (original, "original.gguf")):
        assert convert(folder, tmp_path / name).returncode == 0
    assert (tmp_path / "native.gguf").read_bytes() == (tmp_path / "original.gguf").read_bytes()


def test_parakeet_sums_the_lstm_biases_and_refuses_another_front_end(tmp_path):
    folder = shutil.copytree(ROOT / "target/test-models/random-parakeet-tdt", tmp_path / "parakeet-tdt-small")
    assert convert(folder, tmp_path / "out.gguf").returncode == 0
    file, weights = GGUFReader(tmp_path / "out.gguf"), load_file(folder / "model.safetensors")
    assert file.fields["stt.variant"].contents() == "tdt-small"
    assert file.fields["stt.parakeet.tdt.durations"].types == [GGUFValueType.ARRAY, GGUFValueType.INT32]
    bias = next(tensor.data for tensor in file.tensors if tensor.name == "pred.lstm.1.bias")
    assert np.array_equal(bias, weights["decoder.lstm.bias_ih_l1"] + weights["decoder.lstm.bias_hh_l1"])

    (folder / "preprocessor_config.json").write_text('{"preemphasis": 0.5}')
    assert "preemphasis" in convert(folder, tmp_path / "other.gguf").stderr
