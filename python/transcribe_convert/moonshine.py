"""Moonshine's keys and tensor names."""

import re
from collections.abc import Iterator

from .checkpoint import Checkpoint
from .schema import Keys, Plan, Scope, Tensor, prefixed, require
from .tokenizer import tokenizer_keys

ENCODER, DECODER = Scope("enc", "model.encoder"), Scope("dec", "model.decoder")
KERNELS, STRIDES = [127, 7, 3], [64, 3, 2]


def plan(checkpoint: Checkpoint) -> Plan:
    config = checkpoint.config
    require(
        config, attention_bias=False, tie_word_embeddings=True, encoder_hidden_act="gelu", decoder_hidden_act="silu"
    )
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    rope = config | (config.get("rope_parameters") or {})
    channels = [width, 2 * width, width]

    def half(name: str, activation: str) -> Keys:
        heads = config[f"{name}_num_attention_heads"]
        return {
            "n_layers": config[f"{name}_num_hidden_layers"],
            "d_model": width,
            "n_heads": heads,
            "n_kv_heads": config.get(f"{name}_num_key_value_heads") or heads,
            "ffn_dim": config["intermediate_size"],
            "activation": activation,
        }

    encoder, decoder = half("encoder", "gelu"), half("decoder", "silu")
    ids = {f"{name}_token_id": config[f"{name}_token_id"] for name in ("bos", "eos", "decoder_start")}
    ids["pad_token_id"] = ids["eos_token_id"] if config.get("pad_token_id") is None else config["pad_token_id"]
    model = {
        **prefixed("encoder", encoder),
        **prefixed("decoder", decoder),
        "decoder.vocab_size": vocabulary,
        "decoder.max_position_embeddings": config["max_position_embeddings"],
        "decoder.tie_word_embeddings": True,
        **ids,
        "conv_stem.channels": channels,
        "conv_stem.kernel_sizes": KERNELS,
        "conv_stem.strides": STRIDES,
        "conv_stem.groupnorm_num_groups": 1,
        "conv_stem.groupnorm_eps": 1e-5,
        "partial_rotary_factor": float(rope.get("partial_rotary_factor", 0.9)),
        "rope_theta": float(rope.get("rope_theta", 10000)),
        "pad_head_dim_to_multiple_of": config.get("pad_head_dim_to_multiple_of") or 0,
        "attention_bias": False,
    }
    # Only their names tell the fine-tunes' languages.
    language = re.fullmatch(r"moonshine-\w+-([a-z]{2})", checkpoint.name.lower())
    keys = {
        "general.languages": [language[1] if language else "en"],
        **prefixed("stt.capability", {"lang_detect": False, "translate": False, "timestamps": False}),
        **prefixed("stt.moonshine", model),
        **waveform_keys(checkpoint, ids),
    }
    tensors = [*stem(channels), *encoder_tensors(encoder), *decoder_tensors(decoder, vocabulary)]
    return Plan("moonshine", keys, tensors, tied={"proj_out.weight": "model.decoder.embed_tokens.weight"})


def waveform_keys(checkpoint: Checkpoint, ids: Keys) -> Keys:
    """The front end and the tokenizer."""
    require(checkpoint.settings("preprocessor_config.json", optional=True), sampling_rate=16000, do_normalize=False)
    return prefixed("stt.frontend", {"type": "raw", "sample_rate": 16000, "num_mels": 1}) | tokenizer_keys(
        checkpoint,
        checkpoint.config["vocab_size"],
        model="bpe",
        pre="default",
        bos_token_id=ids["bos_token_id"],
        eos_token_id=ids["eos_token_id"],
        padding_token_id=ids["pad_token_id"],
        unknown_token_id=0,
        add_bos_token=True,
        byte_fallback=True,
    )


def stem(channels: list[int]) -> Iterator[Tensor]:
    for i, inputs in enumerate([1, *channels[:-1]]):
        yield from ENCODER.at(f"conv.{i}", f"conv{i + 1}").layer(channels[i], inputs, KERNELS[i], bias=i > 0)
    yield from ENCODER.at("conv.norm", "groupnorm").layer(channels[0], bias=True)


def attention(scope: Scope, half: Keys) -> Iterator[Tensor]:
    head = half.get("head_dim", half["d_model"] // half["n_heads"])
    return scope.attention(half["d_model"], half["n_heads"] * head, half["n_kv_heads"] * head, out="o_proj")


def feed_forward(block: Scope, half: Keys) -> Iterator[Tensor]:
    width, hidden, gated = half["d_model"], half["ffn_dim"], half["activation"] == "silu"
    yield from block.at("ffn.fc1", "mlp.fc1").layer(2 * hidden if gated else hidden, width, bias=True)
    yield from block.at("ffn.fc2", "mlp.fc2").layer(width, hidden, bias=True)


def encoder_tensors(half: Keys) -> Iterator[Tensor]:
    for block in ENCODER.blocks(half["n_layers"]):
        yield from block.at("norm_attn", "input_layernorm").layer(half["d_model"])
        yield from attention(block.at("attn", "self_attn"), half)
        yield from block.at("norm_ffn", "post_attention_layernorm").layer(half["d_model"])
        yield from feed_forward(block, half)
    yield from ENCODER.at("final_norm", "layer_norm").layer(half["d_model"])


def decoder_tensors(half: Keys, vocabulary: int) -> Iterator[Tensor]:
    yield from DECODER.at("token_embd", "embed_tokens").layer(vocabulary, half["d_model"])
    for block in DECODER.blocks(half["n_layers"]):
        yield from block.at("norm_self", "input_layernorm").layer(half["d_model"])
        yield from attention(block.at("self_attn"), half)
        yield from block.at("norm_cross", "post_attention_layernorm").layer(half["d_model"])
        yield from attention(block.at("cross_attn", "encoder_attn"), half)
        yield from block.at("norm_ffn", "final_layernorm").layer(half["d_model"])
        yield from feed_forward(block, half)
    yield from DECODER.at("final_norm", "norm").layer(half["d_model"])
