"""Makes checkpoints with random weights, for shapes whose real weights the tests cannot have.

They are the same on every machine, so goldens for them can be committed.

Usage: random_checkpoints.py OUT_DIR NAME
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transcribe_convert import Checkpoint
from transcribe_convert.convert import FAMILIES
from transcribe_convert.moss import INSTRUCTION, PREFIX
from transcribe_convert.schema import Tensor

Files = dict[str, Any]
"""The content of each JSON file."""


def whisper(*, english: bool, sizes: tuple[int, int, int, int]) -> Files:
    """The vocabulary of the `.en` models; or that of large-v3, with 128 bands.

    `sizes` are the width, the heads, and the layers of each half.
    """
    width, heads, *depths = sizes
    tokenizer = json.loads(Path(hf_hub_download("openai/whisper-tiny", "tokenizer.json")).read_bytes())
    added, first = tokenizer["added_tokens"], 50256 if english else 50257
    tokenizer["model"]["vocab"] = {token: i for token, i in tokenizer["model"]["vocab"].items() if i < first}
    if not english:
        added.insert(101, added[100] | {"content": "<|yue|>"})
    ids = {token["content"][2:-2]: first + i for i, token in enumerate(added)}
    tokenizer |= {"added_tokens": [token | {"id": first + i} for i, token in enumerate(added)], "post_processor": None}
    tokens = {f"{name}_token_id": first for name in ("bos", "eos", "pad")} | {"decoder_start_token_id": first + 1}
    config = {"model_type": "whisper", "d_model": width, "vocab_size": first + len(added), **tokens}
    config |= {"num_mel_bins": 80 if english else 128, "max_source_positions": 1500, "max_target_positions": 448}
    for half, layers in zip(("encoder", "decoder"), depths, strict=True):
        config |= {f"{half}_layers": layers, f"{half}_attention_heads": heads, f"{half}_ffn_dim": 4 * width}
    generation: dict[str, Any] = {
        "is_multilingual": not english,
        "no_timestamps_token_id": ids["notimestamps"],
        **tokens,
    }
    generation |= {"lang_to_id": {"<|en|>": ids["en"]}, "task_to_id": {"transcribe": ids["transcribe"]}}
    generation |= {"suppress_tokens": list(range(first + 1, first + len(added))), "begin_suppress_tokens": [220, first]}
    return {"config.json": config, "generation_config.json": generation, "tokenizer.json": tokenizer}


def qwen_tokenizer(texts: list[str], size: int) -> Tokenizer:
    """Byte-level, as Qwen's is, with merges learnt from `texts`."""
    tokenizer = Tokenizer(models.BPE())
    words = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    split = pre_tokenizers.Split(Regex(words + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    )
    markers = ("endoftext", "im_start", "im_end", "audio_start", "audio_end", "audio_pad")
    tokenizer.add_special_tokens([f"<|{marker}|>" for marker in markers])
    return tokenizer


def moss(tokenizer: Tokenizer, audio: tuple[int, ...], text: tuple[int, ...]) -> Files:
    """Each half's width, layers, heads and FFN width; the decoder's key heads, head size and vocabulary too."""
    sizes = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    qwen = {"model_type": "qwen3", "max_position_embeddings": 131072, "rms_norm_eps": 1e-6}
    qwen |= {"rope_parameters": {"rope_theta": 1e6, "rope_type": "default"}}
    config = {
        "model_type": "moss_transcribe_diarize",
        "audio_config": dict(zip(sizes, audio, strict=True)) | {"num_mel_bins": 80, "max_source_positions": 1500},
        "text_config": dict(zip((*sizes, "num_key_value_heads", "head_dim", "vocab_size"), text, strict=True)) | qwen,
        "audio_merge_size": 4,
        "audio_token_id": tokenizer.token_to_id("<|audio_pad|>"),
    }
    files = {"config.json": config, "processor_config.json": {"time_marker_every_seconds": 5}}
    return files | {"tokenizer.json": json.loads(tokenizer.to_str())}


def small_moss() -> Files:
    return moss(qwen_tokenizer([" t"], 257), (256, 2, 4, 512), (256, 2, 4, 512, 2, 128, 288))


def full_moss() -> Files:
    """With merges enough to make the prompt about as long as the real one."""
    tokenizer = qwen_tokenizer([PREFIX.replace("<|", " ").replace("|>", " "), INSTRUCTION, "assistant"], 600)
    return moss(tokenizer, (1024, 24, 16, 4096), (1024, 28, 16, 3072, 8, 128, 151936))


def streaming(layers: int, widths: tuple[int, int], heads: int, head: int, vocabulary: int) -> Files:
    """The encoder's width, then the decoder's."""
    windows = [[16, 4 if i < 2 or i >= layers - 2 else 0] for i in range(layers)]
    common = {"num_hidden_layers": layers, "num_attention_heads": heads, "num_key_value_heads": heads, "head_dim": head}
    encoder, config = (common | {"hidden_size": width, "intermediate_size": 4 * width} for width in widths)
    rope = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": min(32 / head, 0.8)}
    settings = {
        "model_type": "moonshine_streaming",
        "encoder_config": encoder | {"frame_ms": 5.0, "sliding_windows": windows},
        "vocab_size": vocabulary,
        "max_position_embeddings": 4096,
        "rope_parameters": rope,
    }
    return moonshine_files(config | settings)


def moonshine_base() -> Files:
    config = {"model_type": "moonshine", "hidden_size": 416, "intermediate_size": 1664, "vocab_size": 32768}
    config |= {"max_position_embeddings": 194, "partial_rotary_factor": 0.62, "pad_head_dim_to_multiple_of": 8}
    counts = ("hidden_layers", "attention_heads", "key_value_heads")
    return moonshine_files(config | {f"{half}_num_{name}": 8 for half in ("encoder", "decoder") for name in counts})


def moonshine_files(config: dict[str, Any]) -> Files:
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "decoder_start_token_id": 1}
    words = {f"▁w{i}": i for i in range(3, config["vocab_size"])}
    tokenizer = Tokenizer(models.BPE(words | {"<unk>": 0, "<s>": 1, "</s>": 2}, []))
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    return {"config.json": config | ids, "tokenizer.json": json.loads(tokenizer.to_str())}


def parakeet(head: str, *, is_full: bool = False) -> Files:
    """TDT has the options of v3; the others have biases, a scaled input and 80 bands, as the published ones do."""
    is_older = head != "tdt"
    blank = 8192 if is_full else 64
    keys = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "subsampling_conv_channels")
    sizes = (1024, 24, 8, 4096, 256) if is_full else (256, 2, 2, 512, 32)
    encoder: dict[str, Any] = dict(zip(keys, sizes, strict=True))
    encoder |= {"conv_kernel_size": 9, "max_position_embeddings": 5000}
    encoder |= dict.fromkeys(("attention_bias", "convolution_bias", "scale_input"), is_older)
    encoder["num_mel_bins"] = 80 if is_older else 128
    config = {
        "model_type": f"parakeet_{head}",
        "encoder_config": encoder,
        "vocab_size": blank + 1,
        "pad_token_id": blank,
    }
    if head != "ctc":
        config |= {
            "blank_token_id": blank,
            "decoder_hidden_size": 640 if is_full else 64,
            "num_decoder_layers": 2,
            "max_symbols_per_step": 10,
        }
    if head == "tdt":
        config["durations"] = [0, 1, 2, 3, 4]
    words = {f"▁{'wж'[i % 2]}{i}": i for i in range(1, blank)}
    tokenizer = Tokenizer(models.BPE(words | {"<unk>": 0, "<blank>": blank}, []))
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "<blank>"])
    return {"config.json": config, "tokenizer.json": json.loads(tokenizer.to_str())}


CHECKPOINTS: dict[str, Callable[[], Files]] = {
    "random-whisper-en": lambda: whisper(english=True, sizes=(64, 2, 3, 3)),
    "random-whisper-v3": lambda: whisper(english=False, sizes=(64, 2, 3, 1)),
    "random-whisper-large": lambda: whisper(english=False, sizes=(1280, 20, 32, 32)),
    "random-moonshine-base": moonshine_base,
    "random-streaming-tiny": lambda: streaming(6, (320, 320), 8, 40, 32768),
    "random-streaming-small": lambda: streaming(10, (620, 512), 8, 64, 32768),
    "random-streaming-medium": lambda: streaming(14, (768, 640), 10, 64, 32768),
    "random-streaming-unequal": lambda: streaming(5, (108, 64), 2, 32, 512),
    "random-moss": small_moss,
    "random-moss-outliers": small_moss,
    "random-moss-full": full_moss,
    "random-parakeet-tdt": lambda: parakeet("tdt"),
    "random-parakeet-full": lambda: parakeet("tdt", is_full=True),
    "random-parakeet-rnnt": lambda: parakeet("rnnt"),
    "random-parakeet-ctc": lambda: parakeet("ctc"),
}


def draw(random: np.random.RandomState, tensor: Tensor) -> np.ndarray:
    """No bias is zero and no gain is one, so that leaving either out shows."""
    values = np.asarray(random.standard_normal(tensor.shape), np.float32)
    if len(tensor.shape) > 1:
        return np.asarray(values / np.float32(np.sqrt(np.prod(tensor.shape[1:]))))
    return np.asarray(np.float32(tensor.source.endswith((".weight", ".running_var"))) + np.float32(0.1) * values)


def add_outliers(weights: dict[str, np.ndarray]) -> None:
    """Four channels near 3,600 from the first block on, in both halves, as the real MOSS has."""
    channels = [40, 100, 170, 201]
    weights["model.audio_tower.layers.0.fc2.bias"][channels] = [3600, -3600, 3500, -3500]
    # The decoder has no biases: a steady input channel drives one hidden unit, and that the outliers.
    decoder, block = "model.language_model", "model.language_model.layers.0.mlp"
    weights[f"{decoder}.embed_tokens.weight"][:, 0] = 1.5
    weights["model.multi_modal_projector.norm.bias"][0] = 24
    weights[f"{block}.gate_proj.weight"][0, 0] = weights[f"{block}.up_proj.weight"][0, 0] = 1
    weights[f"{block}.down_proj.weight"][channels, 0] = [25, -25, 24, -24]
    # Later norms turn the outliers down and the rest up, as trained ones do; otherwise nothing else would count.
    later = r"(layers\.1\.\w+_layer_?norm|tower\.layer_norm|model\.norm)\.weight$"
    for gain in (values for name, values in weights.items() if re.search(later, name)):
        gain *= 256
        gain[channels] = 0.125
        gain[0] = 1


def favour_blank(weights: dict[str, np.ndarray], blank: int) -> None:
    """So that blanks and tokens are both common. The blank's embedding is zero, as in a trained transducer."""
    if "ctc_head.bias" in weights:
        weights["ctc_head.bias"][blank] += 2
    else:
        # Otherwise the mean of the ReLU's outputs would choose every token.
        weights["joint.head.weight"] -= weights["joint.head.weight"].mean(axis=1, keepdims=True)
        weights["joint.head.bias"][blank] += 1
        # TDT seldom stays on a frame, since transformers would let it stay for ever.
        weights["joint.head.bias"][blank + 1 : blank + 2] -= 2
        weights["decoder.decoder_projector.weight"] *= 8
        weights["decoder.embedding.weight"] *= 8
        weights["decoder.embedding.weight"][blank] = 0


def write_checkpoint(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    save_file({}, folder / "model.safetensors")
    checkpoint = Checkpoint(str(folder))
    tensors = [tensor for tensor in FAMILIES[checkpoint.config["model_type"]](checkpoint).tensors if tensor.sources]
    # The legacy generator is the one whose stream numpy promises to keep.
    random = np.random.RandomState(0)
    # MOSS is published in BF16.
    dtype = ml_dtypes.bfloat16 if "moss" in folder.name else np.float32
    tensors.sort(key=lambda tensor: tensor.name)
    weights = {source: draw(random, tensor).astype(dtype) for tensor in tensors for source in tensor.sources}
    if folder.name.endswith("outliers"):
        add_outliers(weights)
    if "parakeet" in folder.name:
        favour_blank(weights, checkpoint.config["vocab_size"] - 1)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[2] not in CHECKPOINTS:
        sys.exit(f"{__doc__}\nNAME is one of {', '.join(CHECKPOINTS)}")
    write_checkpoint(Path(sys.argv[1], sys.argv[2]), CHECKPOINTS[sys.argv[2]]())
