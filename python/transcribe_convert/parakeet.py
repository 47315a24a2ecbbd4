"""Parakeet's keys and tensor names, with a TDT, an RNN-T or a CTC head."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .checkpoint import Checkpoint, ConversionError, Settings
from .schema import Keys, Plan, Scope, Shapes, Tensor, prefixed, require
from .tokenizer import tokenizer_keys

ENCODER = Scope("enc", "encoder")
EUROPEAN_LANGUAGES = "bg hr cs da nl en et fi fr de el hu it lv lt mt pl pt ro ru sk sl es sv uk"
"""Those of v3. A checkpoint does not list its languages, but only this one has so many tokens."""
EUROPEAN_VOCABULARY, ENGLISH_VOCABULARY = 8193, 1025
FRONTEND = {"n_fft": 512, "win_length": 400, "hop_length": 160}
PRE_EMPHASIS = 0.97


def plan(checkpoint: Checkpoint) -> Plan:
    config = checkpoint.config
    head, vocabulary = config["model_type"].removeprefix("parakeet_"), config["vocab_size"]
    blank = config["pad_token_id" if head == "ctc" else "blank_token_id"]
    if blank != vocabulary - 1:
        raise ConversionError(f"the blank is token {blank}; only the last of the {vocabulary} is supported")
    encoder, bands = encoder_keys(config["encoder_config"]), config["encoder_config"]["num_mel_bins"]
    languages = {EUROPEAN_VOCABULARY: EUROPEAN_LANGUAGES.split(), ENGLISH_VOCABULARY: ["en"]}.get(vocabulary, [])
    keys = {
        "general.languages": languages,
        "stt.variant": checkpoint.name.lower().removeprefix("parakeet-"),
        **prefixed("stt.capability", {"lang_detect": len(languages) > 1, "streaming": False}),
        **prefixed("stt.parakeet", {"head_kind": head, **prefixed("encoder", encoder)}),
        **prefixed("stt.frontend", frontend_keys(checkpoint, bands)),
        **tokenizer_keys(checkpoint, vocabulary, model="bpe", unknown_token_id=0, blank_token_id=blank),
    }
    # Nothing is ever encoded.
    del keys["tokenizer.ggml.merges"]
    tensors = [*subsampling_tensors(encoder, bands), *block_tensors(encoder)]
    if head == "ctc":
        tensors += Scope("head.ctc", "ctc_head").layer(vocabulary, encoder["d_model"], 1, bias=True)
    else:
        keys |= prefixed("stt.parakeet", transducer_keys(config))
        tensors += transducer_tensors(config, encoder["d_model"])
    counters = {name for name in checkpoint.shapes if name.endswith(".num_batches_tracked")}
    return Plan("parakeet", keys, tensors, unused=counters)


def frontend_keys(checkpoint: Checkpoint, bands: int) -> Keys:
    processor = checkpoint.settings("processor_config.json", optional=True)
    extractor = processor.get("feature_extractor") or checkpoint.settings("preprocessor_config.json", optional=True)
    require(extractor, sampling_rate=16000, preemphasis=PRE_EMPHASIS, feature_size=bands, **FRONTEND)
    spectrum = {"window": "hann", "normalize": "per_feature", "f_min": 0.0, "f_max": 8000.0, **FRONTEND}
    return {
        "type": "mel",
        "num_mels": bands,
        "sample_rate": 16000,
        "dither": 1e-5,
        "pre_emphasis": PRE_EMPHASIS,
        **spectrum,
    }


def encoder_keys(config: Settings) -> Keys:
    heads, biased = config["num_attention_heads"], config.get("attention_bias", True)
    require(config, hidden_act="silu", subsampler_hidden_act="relu", convolution_bias=biased, num_key_value_heads=heads)
    require(config, subsampling_factor=8, subsampling_conv_kernel_size=3, subsampling_conv_stride=2)
    return {
        "n_layers": config["num_hidden_layers"],
        "d_model": config["hidden_size"],
        "n_heads": heads,
        "d_ff": config["intermediate_size"],
        "conv_kernel": config["conv_kernel_size"],
        "subsampling_factor": 8,
        "subsampling_channels": config["subsampling_conv_channels"],
        "pos_emb_max_len": config["max_position_embeddings"],
        "use_bias": biased,
        "xscaling": config.get("scale_input", True),
    }


def transducer_keys(config: Settings) -> Keys:
    require(config, hidden_act="relu")
    width, durations = config["decoder_hidden_size"], config.get("durations", [])
    predictor = {"hidden": width, "n_layers": config["num_decoder_layers"], "vocab": config["vocab_size"]}
    joint = {"hidden": width, "num_extra_outputs": len(durations), "activation": "relu"}
    tdt = {"durations": durations, "max_symbols": config["max_symbols_per_step"]} if durations else {}
    return prefixed("predictor", predictor) | prefixed("joint", joint) | prefixed("tdt", tdt)


def subsampling_tensors(encoder: Keys, bands: int) -> Iterator[Tensor]:
    scope, channels = ENCODER.at("pre_encode", "subsampling"), encoder["subsampling_channels"]
    for index in (0, 2, 3, 5, 6):
        kernel = (channels, 1, 1) if index in (3, 6) else (1, 3, 3)
        yield from scope.at(f"conv.{index}", f"layers.{index}").layer(channels, *kernel, bias=True)
    yield from scope.at("out", "linear").layer(encoder["d_model"], channels * int(np.ceil(bands / 8)), bias=True)


def block_tensors(encoder: Keys) -> Iterator[Tensor]:
    width, inner, heads, biased = (encoder[key] for key in ("d_model", "d_ff", "n_heads", "use_bias"))
    norms = {"ff1": "feed_forward1", "attn": "self_att", "conv": "conv", "ff2": "feed_forward2", "out": "out"}
    for block in ENCODER.blocks(encoder["n_layers"]):
        for name, source in norms.items():
            yield from block.at(f"norm_{name}", f"norm_{source}").layer(width, bias=True)
        for half in (1, 2):
            ffn = block.at(f"ff{half}", f"feed_forward{half}")
            yield from ffn.at("linear1").layer(inner, width, bias=biased)
            yield from ffn.at("linear2").layer(width, inner, bias=biased)

        attn = block.at("attn", "self_attn")
        for name, source in {"q": "q", "k": "k", "v": "v", "out": "o"}.items():
            yield from attn.at(f"linear_{name}", f"{source}_proj").layer(width, width, bias=biased)
        yield from attn.at("linear_pos", "relative_k_proj").layer(width, width)
        for name in "uv":
            yield attn.at(f"pos_bias_{name}", f"bias_{name}").tensor(heads, width // heads)

        conv = block.at("conv")
        yield from conv.at("pointwise1", "pointwise_conv1").layer(2 * width, width, 1, bias=biased)
        yield from conv.at("depthwise", "depthwise_conv").layer(width, 1, encoder["conv_kernel"], bias=biased)
        for name in ("weight", "bias", "running_mean", "running_var"):
            yield conv.at("bn", "norm").at(name).tensor(width)
        yield from conv.at("pointwise2", "pointwise_conv2").layer(width, width, 1, bias=biased)


def transducer_tensors(config: Settings, encoder_width: int) -> Iterator[Tensor]:
    width, vocabulary = config["decoder_hidden_size"], config["vocab_size"]
    yield from Scope("pred.embed", "decoder.embedding").layer(vocabulary, width)
    for i in range(config["num_decoder_layers"]):
        lstm = Scope(f"pred.lstm.{i}", "decoder.lstm")
        yield lstm.at("Wx", f"weight_ih_l{i}").tensor(4 * width, width)
        yield lstm.at("Wh", f"weight_hh_l{i}").tensor(4 * width, width)
        biases: Shapes = {f"{lstm.source}.bias_{kind}_l{i}": (4 * width,) for kind in ("ih", "hh")}
        yield Tensor(f"{lstm.name}.bias", "", (4 * width,), change=partial(np.add, dtype=np.float32), made_from=biases)
    yield from Scope("joint.enc", "encoder_projector").layer(width, encoder_width, bias=True)
    yield from Scope("joint.pred", "decoder.decoder_projector").layer(width, width, bias=True)
    yield from Scope("joint.out", "joint.head").layer(vocabulary + len(config.get("durations", [])), width, bias=True)
