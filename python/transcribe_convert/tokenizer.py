"""The `tokenizer.ggml.*` keys, from a checkpoint's tokenizer."""

import re
from typing import Any

from gguf import TokenType

from .checkpoint import Checkpoint, ConversionError
from .schema import Keys, prefixed


def read_tokenizer(checkpoint: Checkpoint) -> dict[str, Any]:
    """`tokenizer.json`, or the same from the older files, which are all that many fine-tunes have."""
    merges = checkpoint.folder / "merges.txt"
    if (checkpoint.folder / "tokenizer.json").exists() or not merges.exists():
        return checkpoint.settings("tokenizer.json")
    lines = merges.read_text(encoding="utf-8").split("\n")
    vocab = checkpoint.settings("vocab.json")
    ids = checkpoint.settings("added_tokens.json") | {name: i for name, i in vocab.items() if name == "<|endoftext|>"}
    # As in Whisper's own tokenizer.json, all but the timestamps are special.
    added = [{"content": name, "id": i, "special": not re.fullmatch(r"<\|[\d.]+\|>", name)} for name, i in ids.items()]
    model = {"vocab": vocab, "merges": [line for line in lines if line and not line.startswith("#version")]}
    return {"model": model, "added_tokens": added}


def tokenizer_keys(checkpoint: Checkpoint, size: int, **settings: object) -> Keys:
    """`size` tokens and their merges, after the family's own `settings`."""
    tokenizer = read_tokenizer(checkpoint)
    model, added = tokenizer["model"], tokenizer["added_tokens"]
    by_id = {i: token for token, i in model["vocab"].items()} | {token["id"]: token["content"] for token in added}
    if max(by_id) >= size:
        raise ConversionError(f"tokenizer.json has the id {max(by_id)}, but the model has only {size} tokens")
    tokens = [by_id.get(i, f"<|unused_{i}|>") for i in range(size)]
    special = {token["id"] for token in added if token["special"]}

    def kind(i: int) -> TokenType:
        if tokens[i] == "<unk>":
            return TokenType.UNKNOWN
        if model.get("byte_fallback") and re.fullmatch(r"<0x[0-9A-F]{2}>", tokens[i]):
            return TokenType.BYTE
        return TokenType.CONTROL if i in special else TokenType.NORMAL

    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    tables = {"tokens": tokens, "token_type": [int(kind(i)) for i in range(size)], "merges": merges}
    return prefixed("tokenizer.ggml", settings | tables)
