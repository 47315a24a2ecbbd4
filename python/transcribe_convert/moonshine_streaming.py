"""Moonshine v2's keys and tensor names. Its decoder is the first Moonshine's."""

from collections.abc import Iterator

import numpy as np

from .checkpoint import Checkpoint, Settings
from .moonshine import DECODER, ENCODER, attention, decoder_tensors, feed_forward, waveform_keys
from .schema import Keys, Plan, Scope, Tensor, prefixed, require

ADAPTER = Scope("adapter", "model.decoder")


def half(config: Settings, activation: str) -> Keys:
    require(config, hidden_act=activation, attention_bias=False)
    heads = config["num_attention_heads"]
    return {
        "n_layers": config["num_hidden_layers"],
        "d_model": config["hidden_size"],
        "n_heads": heads,
        "n_kv_heads": config.get("num_key_value_heads") or heads,
        "head_dim": config.get("head_dim") or config["hidden_size"] // heads,
        "ffn_dim": config["intermediate_size"],
        "activation": activation,
    }


def plan(checkpoint: Checkpoint) -> Plan:
    config, inner = checkpoint.config, checkpoint.config["encoder_config"]
    require(config, tie_word_embeddings=False)
    require(inner, sample_rate=16000)
    encoder, decoder, vocabulary = half(inner, "gelu"), half(config, "silu"), config["vocab_size"]
    encoder |= {"frame_ms": float(inner["frame_ms"]), "frame_len": round(16 * inner["frame_ms"])}
    encoder["sliding_windows"] = [side for window in inner["sliding_windows"] for side in window]
    decoder |= {key: config[key] for key in ("vocab_size", "max_position_embeddings")}
    ids = {f"{name}_token_id": config[f"{name}_token_id"] for name in ("bos", "eos", "pad")}
    ids["decoder_start_token_id"] = config.get("decoder_start_token_id") or ids["bos_token_id"]
    width, projects = encoder["d_model"], encoder["d_model"] != decoder["d_model"]
    model = {
        **prefixed("encoder", encoder),
        **prefixed("decoder", decoder | {"tie_word_embeddings": False}),
        **ids,
        "adapter_has_proj": projects,
        "partial_rotary_factor": float(config["rope_parameters"]["partial_rotary_factor"]),
        "rope_theta": float(config["rope_parameters"]["rope_theta"]),
        "cmvn_eps": 1e-6,
        "encoder_hidden_size": width,
        "pad_head_dim_to_multiple_of": config.get("pad_head_dim_to_multiple_of") or 0,
        "attention_bias": False,
        "encoder_layernorm_unit_offset": True,
    }
    can = {"lang_detect": False, "translate": False, "timestamps": False, "streaming": True}
    keys = {
        "general.languages": ["en"],
        **prefixed("stt.capability", can),
        **prefixed("stt.moonshine_streaming", model),
    }
    tensors = [*encoder_tensors(encoder), *ADAPTER.at("pos_emb").layer(decoder["max_position_embeddings"], width)]
    tensors += ADAPTER.at("proj").layer(decoder["d_model"], width) if projects else []
    tensors += decoder_tensors(decoder, vocabulary)
    tensors += Scope(DECODER.at("lm_head").name, "proj_out").layer(vocabulary, decoder["d_model"])
    return Plan("moonshine_streaming", keys | waveform_keys(checkpoint, ids), tensors)


def encoder_tensors(half: Keys) -> Iterator[Tensor]:
    width, embedder = half["d_model"], ENCODER.at("embedder")

    def norm(scope: Scope) -> Tensor:
        """The checkpoint keeps the gain less one."""
        return Tensor(f"{scope.name}.weight", f"{scope.source}.gamma", (width,), change=lambda x: x.astype("f4") + 1)

    yield Tensor(f"{embedder.name}.comp.log_k", f"{embedder.source}.comp.log_k", (), change=np.atleast_1d)
    yield from embedder.at("linear").layer(width, half["frame_len"])
    yield from embedder.at("conv1").layer(2 * width, width, 5, bias=True)
    yield from embedder.at("conv2").layer(width, 2 * width, 5, bias=True)
    for block in ENCODER.blocks(half["n_layers"]):
        yield norm(block.at("norm_attn", "input_layernorm"))
        yield from attention(block.at("attn", "self_attn"), half)
        yield norm(block.at("norm_ffn", "post_attention_layernorm"))
        yield from feed_forward(block, half)
    yield norm(ENCODER.at("final_norm"))
