"""Makes checkpoints with random weights, for shapes whose real weights the tests cannot have.

They are the same on every machine, so goldens for them can be committed.

Usage: random_checkpoints.py OUT_DIR NAME
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from transcribe_convert import Checkpoint
from transcribe_convert.convert import FAMILIES
from transcribe_convert.schema import Tensor

Files = dict[str, Any]
"""The content of each JSON file."""


def whisper(*, english: bool) -> Files:
    """The vocabulary of the `.en` models; or that of large-v3, with 128 bands and turbo's shallow decoder."""
    tokenizer = json.loads(Path(hf_hub_download("openai/whisper-tiny", "tokenizer.json")).read_bytes())
    added, first = tokenizer["added_tokens"], 50256 if english else 50257
    tokenizer["model"]["vocab"] = {token: i for token, i in tokenizer["model"]["vocab"].items() if i < first}
    if not english:
        added.insert(101, added[100] | {"content": "<|yue|>"})
    ids = {token["content"][2:-2]: first + i for i, token in enumerate(added)}
    tokenizer |= {"added_tokens": [token | {"id": first + i} for i, token in enumerate(added)], "post_processor": None}
    tokens = {f"{name}_token_id": first for name in ("bos", "eos", "pad")} | {"decoder_start_token_id": first + 1}
    config = {"model_type": "whisper", "d_model": 64, "vocab_size": first + len(added), **tokens}
    config |= {"num_mel_bins": 80 if english else 128, "max_source_positions": 1500, "max_target_positions": 448}
    for half, layers in (("encoder", 3), ("decoder", 3 if english else 1)):
        config |= {f"{half}_layers": layers, f"{half}_attention_heads": 2, f"{half}_ffn_dim": 256}
    generation = {"is_multilingual": not english, "no_timestamps_token_id": ids["notimestamps"], **tokens}
    generation |= {"lang_to_id": {"<|en|>": ids["en"]}, "task_to_id": {"transcribe": ids["transcribe"]}}
    generation |= {"suppress_tokens": list(range(first + 1, first + len(added))), "begin_suppress_tokens": [220, first]}
    return {"config.json": config, "generation_config.json": generation, "tokenizer.json": tokenizer}


CHECKPOINTS: dict[str, Callable[[], Files]] = {
    "random-whisper-en": lambda: whisper(english=True),
    "random-whisper-v3": lambda: whisper(english=False),
}


def draw(random: np.random.RandomState, tensor: Tensor) -> np.ndarray:
    """No bias is zero and no gain is one, so that leaving either out shows."""
    values = random.standard_normal(tensor.shape).astype(np.float32)
    if len(tensor.shape) > 1:
        return np.asarray(values / np.float32(np.sqrt(np.prod(tensor.shape[1:]))))
    return np.float32(tensor.name.endswith(".weight")) + np.float32(0.1) * values


def write_checkpoint(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in CHECKPOINTS[folder.name]().items():
        (folder / name).write_text(json.dumps(content))
    save_file({}, folder / "model.safetensors")
    checkpoint = Checkpoint(str(folder))
    tensors = [tensor for tensor in FAMILIES[checkpoint.config["model_type"]](checkpoint).tensors if tensor.source]
    # The legacy generator is the one whose stream numpy promises to keep.
    random = np.random.RandomState(0)
    weights = {tensor.source: draw(random, tensor) for tensor in sorted(tensors, key=lambda tensor: tensor.name)}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[2] not in CHECKPOINTS:
        sys.exit(f"{__doc__}\nNAME is one of {', '.join(CHECKPOINTS)}")
    write_checkpoint(Path(sys.argv[1], sys.argv[2]))
