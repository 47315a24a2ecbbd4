"""MOSS-Transcribe-Diarize's keys, tensor names and prompt, from either checkpoint layout."""

from collections.abc import Iterator

from tokenizers import Tokenizer

from . import whisper
from .checkpoint import Checkpoint, ConversionError, Settings
from .mel import mel_frontend
from .schema import Keys, Plan, Scope, Tensor, prefixed, require
from .tokenizer import tokenizer_keys

PREFIX = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n<|audio_start|>"
HEAD, TAIL = "<|audio_end|>\n", "<|im_end|>\n<|im_start|>assistant\n"
INSTRUCTION = (
    "请将音频转写为文本，每一段需以起始时间戳和说话人编号（[S01]、[S02]、[S03]…）开头，"
    "正文为对应的语音内容，并在段末标注结束时间戳，以清晰标明该段语音范围。"
)
"""The makers' default, for audio in any language."""

DECODER = Scope("dec", "model.language_model")
# The encoder, then the adaptor's three layers.
ORIGINAL = ["model.whisper_encoder", *(f"model.vq_adaptor.layers.{i}" for i in (0, 2, 3))]
NATIVE = ["model.audio_tower", *(f"model.multi_modal_projector.{name}" for name in ("linear_1", "linear_2", "norm"))]


def plan(checkpoint: Checkpoint) -> Plan:
    config = checkpoint.config
    audio, text = config["audio_config"], config["text_config"]
    require(audio, activation_function="gelu", scale_embedding=False)
    require(text, hidden_act="silu", attention_bias=False, use_sliding_window=False, rope_scaling=None)
    encoder = {
        "n_layers": either(audio, "encoder_layers", "num_hidden_layers"),
        "d_model": either(audio, "d_model", "hidden_size"),
        "n_heads": either(audio, "encoder_attention_heads", "num_attention_heads"),
        "ffn_dim": either(audio, "encoder_ffn_dim", "intermediate_size"),
        "num_mel_bins": audio["num_mel_bins"],
        "max_source_positions": audio["max_source_positions"],
        "activation": "gelu",
    }
    sizes = ("hidden_size", "intermediate_size", "head_dim", "vocab_size", "max_position_embeddings")
    decoder = {name: text[name] for name in sizes} | {
        "n_layers": text["num_hidden_layers"],
        "n_heads": text["num_attention_heads"],
        "n_kv_heads": text["num_key_value_heads"],
        "hidden_act": "silu",
        "rms_norm_eps": float(text["rms_norm_eps"]),
        "rope_theta": float((text.get("rope_parameters") or text)["rope_theta"]),
        "tie_word_embeddings": True,
    }
    processor = checkpoint.settings("processor_config.json")
    interval, merge = processor.get("time_marker_every_seconds", 2), config["audio_merge_size"]
    prompt, special = prompt_keys(checkpoint)
    model = {
        **prefixed("encoder", encoder),
        **prefixed("decoder", decoder),
        "adaptor.input_dim": encoder["d_model"] * merge,
        "audio_merge_size": merge,
        "audio_token_id": config["audio_token_id"],
        "audio_tokens_per_second": float(processor.get("audio_tokens_per_second", 12.5)),
        "time_marker_every_seconds": interval,
        "enable_time_marker": bool(processor.get("enable_time_marker", True) and interval),
        **prompt,
    }
    frontend_keys, tensors = mel_frontend(encoder, "per_utterance")
    keys = {
        "general.languages": ["en", "zh"],
        **prefixed("stt.capability", {"timestamps": True, "speaker_diarization": True}),
        **prefixed("stt.moss", model),
        **frontend_keys,
        **tokenizer_keys(checkpoint, text["vocab_size"], model="gpt2", pre="qwen2", add_bos_token=False, **special),
    }
    is_original = any(name.startswith(ORIGINAL[0]) for name in checkpoint.shapes)
    tower, fc1, fc2, norm = ORIGINAL if is_original else NATIVE
    width = text["hidden_size"]
    tensors += whisper.encoder_tensors(Scope("enc", tower), encoder)
    tensors += Scope("adaptor.fc1", fc1).layer(width, model["adaptor.input_dim"], bias=True)
    tensors += Scope("adaptor.fc2", fc2).layer(width, width, bias=True)
    tensors += Scope("adaptor.norm_out", norm).layer(width, bias=True)
    tensors += decoder_tensors(decoder)
    return Plan("moss", keys, tensors, tied={"lm_head.weight": "model.language_model.embed_tokens.weight"})


def either(settings: Settings, original: str, native: str) -> int:
    return int(settings[original if original in settings else native])


def prompt_keys(checkpoint: Checkpoint) -> tuple[Keys, Keys]:
    """The prompt as tokens, so that running it needs no template; and the ids of the special tokens."""
    checkpoint.settings("tokenizer.json")  # for its clearer errors
    tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def single(text: str) -> int:
        if len(ids := encode(text)) != 1:
            raise ConversionError(f"tokenizer.json has no single token for {text}")
        return ids[0]

    prompt = {
        "prompt_prefix_tokens": encode(PREFIX),
        "prompt_suffix_tokens": encode(HEAD + INSTRUCTION + TAIL),
        "digit_tokens": [single(str(digit)) for digit in range(10)],
        "prompt_instruction": INSTRUCTION,
        "prompt_instruction_head_tokens": encode(HEAD),
        "prompt_instruction_tail_tokens": encode(TAIL),
    }
    for marker in ("<|im_start|>", "<|audio_start|>", "<|audio_end|>"):
        single(marker)
    return prompt, {"eos_token_id": single("<|im_end|>"), "padding_token_id": single("<|endoftext|>")}


def decoder_tensors(decoder: Keys) -> Iterator[Tensor]:
    width, hidden, head = decoder["hidden_size"], decoder["intermediate_size"], decoder["head_dim"]
    queries, keys = decoder["n_heads"] * head, decoder["n_kv_heads"] * head
    shapes = {
        ("norm_attn", "input_layernorm"): [width],
        ("attn.q", "self_attn.q_proj"): [queries, width],
        ("attn.k", "self_attn.k_proj"): [keys, width],
        ("attn.v", "self_attn.v_proj"): [keys, width],
        ("attn.o", "self_attn.o_proj"): [width, queries],
        ("attn.q_norm", "self_attn.q_norm"): [head],
        ("attn.k_norm", "self_attn.k_norm"): [head],
        ("norm_ffn", "post_attention_layernorm"): [width],
        ("ffn.gate", "mlp.gate_proj"): [hidden, width],
        ("ffn.up", "mlp.up_proj"): [hidden, width],
        ("ffn.down", "mlp.down_proj"): [width, hidden],
    }
    yield from DECODER.at("token_embd", "embed_tokens").layer(decoder["vocab_size"], width)
    for block in DECODER.blocks(decoder["n_layers"]):
        for names, shape in shapes.items():
            yield from block.at(*names).layer(*shape)
    yield from DECODER.at("output_norm", "norm").layer(width)
