"""Whisper's keys and tensor names."""

from collections.abc import Iterator

import numpy as np

from .checkpoint import Checkpoint, ConversionError
from .mel import mel_frontend
from .schema import Keys, Plan, Scope, Tensor, prefixed, require
from .tokenizer import read_tokenizer, tokenizer_keys

ENCODER, DECODER = Scope("enc", "model.encoder"), Scope("dec", "model.decoder")


def plan(checkpoint: Checkpoint) -> Plan:
    config = checkpoint.config
    require(config, activation_function="gelu", scale_embedding=False, tie_word_embeddings=True)
    generation = config | checkpoint.settings("generation_config.json", optional=True)

    def half(name: str) -> Keys:
        return {
            "n_layers": config[f"{name}_layers"],
            "d_model": config["d_model"],
            "n_heads": config[f"{name}_attention_heads"],
            "ffn_dim": config[f"{name}_ffn_dim"],
            "activation": "gelu",
        }

    encoder = half("encoder") | {key: config[key] for key in ("num_mel_bins", "max_source_positions")}
    decoder = half("decoder") | {key: config[key] for key in ("max_target_positions", "vocab_size")}
    ids = {token["content"]: token["id"] for token in read_tokenizer(checkpoint)["added_tokens"]}

    def token(name: str) -> int:
        if f"<|{name}|>" not in ids:
            raise ConversionError(f"tokenizer.json lacks the token <|{name}|>")
        return int(ids[f"<|{name}|>"])

    end, start = token("endoftext"), token("startoftranscript")
    multilingual = bool(generation.get("is_multilingual", config["vocab_size"] >= 51865))
    languages = [name[2:-2] for name in sorted(ids, key=ids.__getitem__) if start < ids[name] < token("translate")]
    model = {
        **prefixed("encoder", encoder),
        **prefixed("decoder", decoder | {"tie_word_embeddings": True, "scale_embedding": False}),
        "decoder_start_token_id": start,
        "sot_token_id": start,
        "no_timestamps_token_id": token("notimestamps"),
        "transcribe_token_id": token("transcribe"),
        "translate_token_id": token("translate"),
        "prev_sot_token_id": token("startofprev"),
        "suppress_tokens": generation.get("suppress_tokens") or [],
        "begin_suppress_tokens": generation.get("begin_suppress_tokens") or [],
        "alignment_heads": [index for pair in generation.get("alignment_heads") or [] for index in pair],
    }
    filters = checkpoint.settings("preprocessor_config.json", optional=True).get("mel_filters")
    frontend_keys, frontend_tensors = mel_frontend(encoder, "whisper_logmel", np.array(filters) if filters else None)
    special = {f"{name}_token_id": end for name in ("bos", "eos", "padding")}
    keys = {
        "general.languages": languages if multilingual else ["en"],
        **prefixed("stt.capability", {"lang_detect": multilingual, "translate": multilingual, "timestamps": True}),
        "stt.translation.target_languages": ["en"] if multilingual else [],
        **prefixed("stt.whisper", model),
        **frontend_keys,
        **tokenizer_keys(checkpoint, config["vocab_size"], model="gpt2", pre="gpt2", add_bos_token=False, **special),
    }
    tensors = [*frontend_tensors, *encoder_tensors(ENCODER, encoder), *decoder_tensors(decoder)]
    return Plan("whisper", keys, tensors, tied={"proj_out.weight": "model.decoder.embed_tokens.weight"})


def attention(block: Scope, norm: str, name: str, source: str, width: int) -> Iterator[Tensor]:
    yield from block.at(norm, f"{source}_layer_norm").layer(width, bias=True)
    yield from block.at(name, source).attention(width, width, width, out="out_proj", bias=True)


def feed_forward(block: Scope, half: Keys) -> Iterator[Tensor]:
    yield from block.at("norm_ffn", "final_layer_norm").layer(half["d_model"], bias=True)
    yield from block.at("ffn.fc1", "fc1").layer(half["ffn_dim"], half["d_model"], bias=True)
    yield from block.at("ffn.fc2", "fc2").layer(half["d_model"], half["ffn_dim"], bias=True)


def encoder_tensors(encoder: Scope, half: Keys) -> Iterator[Tensor]:
    width = half["d_model"]
    yield from encoder.at("conv.0", "conv1").layer(width, half["num_mel_bins"], 3, bias=True)
    yield from encoder.at("conv.1", "conv2").layer(width, width, 3, bias=True)
    yield from encoder.at("pos_emb", "embed_positions").layer(half["max_source_positions"], width)
    for block in encoder.blocks(half["n_layers"]):
        yield from attention(block, "norm_attn", "attn", "self_attn", width)
        yield from feed_forward(block, half)
    yield from encoder.at("final_norm", "layer_norm").layer(width, bias=True)


def decoder_tensors(half: Keys) -> Iterator[Tensor]:
    width = half["d_model"]
    yield from DECODER.at("token_embd", "embed_tokens").layer(half["vocab_size"], width)
    yield from DECODER.at("pos_emb", "embed_positions").layer(half["max_target_positions"], width)
    for block in DECODER.blocks(half["n_layers"]):
        yield from attention(block, "norm_self", "self_attn", "self_attn", width)
        yield from attention(block, "norm_cross", "cross_attn", "encoder_attn", width)
        yield from feed_forward(block, half)
    yield from DECODER.at("final_norm", "layer_norm").layer(width, bias=True)
