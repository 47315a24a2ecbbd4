"""Each family's greedy decode in transformers, at F32, with hooks on its gates."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from transcribe_convert.moss import HEAD, INSTRUCTION, PREFIX, TAIL


@dataclass
class Reference:
    gates: dict[str, np.ndarray] = field(default_factory=dict)
    tokens: list[int] = field(default_factory=list)
    text: str = ""
    language: str | None = None

    def keep(self, name: str, tensor: torch.Tensor) -> None:
        """Keeps the first tensor of a name, which for a decoder is the prompt's; and of a batch, the first item."""
        tensor = tensor[0] if tensor.ndim == 3 else tensor
        self.gates.setdefault(name, tensor.detach().float().squeeze().numpy().copy())

    def after(self, module: torch.nn.Module, name: str, change: Callable[[Any], torch.Tensor] = lambda x: x) -> None:
        def hook(_module: Any, _inputs: Any, output: Any) -> None:
            self.keep(name, change(output[0] if isinstance(output, tuple) else output))

        module.register_forward_hook(hook)

    def before(self, module: torch.nn.Module, name: str) -> None:
        module.register_forward_pre_hook(lambda _module, inputs: self.keep(name, inputs[0]))

    def after_blocks(self, layers: Any, prefix: str) -> None:
        for i, layer in enumerate(layers):
            self.after(layer, f"{prefix}.block.{i}.out")

    def decode(
        self,
        step: Callable[[torch.Tensor, Any], Any],
        prompt: list[int],
        end: int,
        limit: int,
        *,
        gated_step: int = 20,
        suppress: Callable[[torch.Tensor], None] = lambda _: None,
    ) -> None:
        """`step` takes new tokens and the cache, and returns the model's output."""
        new, cache = prompt, None
        while len(self.tokens) < limit:
            output = step(torch.tensor([new]), cache)
            self.keep("dec.logits_raw", output.logits)
            self.keep("dec.logits", output.logits.log_softmax(-1))
            logits, cache = output.logits[0, -1].clone(), output.cache
            if len(self.tokens) == gated_step:
                self.keep(f"dec.logits_raw.gen{gated_step}", logits)
            suppress(logits)
            new = [int(logits.argmax())]
            if new == [end]:
                break
            self.tokens += new

    def spell(self, folder: Path) -> "Reference":
        self.text = Tokenizer.from_file(str(folder / "tokenizer.json")).decode(self.tokens).strip()
        return self


def load(kind: Any, folder: Path) -> Any:
    return kind.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()


def time_major_gelu(x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.gelu(x).mT


def cross_step(model: Any, encode: Callable[[], Any]) -> Callable[[torch.Tensor, Any], Any]:
    def step(tokens: torch.Tensor, cache: Any) -> Any:
        return model(encoder_outputs=encode(), decoder_input_ids=tokens, cache=cache, use_cache=True)

    return step


def decode_moonshine(reference: Reference, model: Any, encode: Callable[[], Any], limit: int) -> None:
    decoder, config = model.model.decoder, model.config
    reference.after(decoder.embed_tokens, "dec.token_emb")
    reference.after(decoder.embed_tokens, "dec.embed_sum")
    reference.after_blocks(decoder.layers, "dec")
    reference.after(decoder.norm, "dec.out_before_head")
    reference.decode(cross_step(model, encode), [config.decoder_start_token_id], config.eos_token_id, limit)


@torch.no_grad()
def moonshine(folder: Path, pcm: np.ndarray) -> Reference:
    model, reference = load(transformers.MoonshineForConditionalGeneration, folder), Reference()
    encoder, audio = model.model.encoder, torch.from_numpy(pcm)[None]

    def keep_rope(_module: Any, _inputs: Any, tables: tuple[torch.Tensor, torch.Tensor]) -> None:
        # As attention applies them: each angle twice in a row.
        for name, table in zip(("cos", "sin"), tables, strict=True):
            reference.keep(f"enc.rope.{name}", table[..., : table.shape[-1] // 2].repeat_interleave(2, dim=-1))

    reference.keep("enc.audio.in", audio)
    reference.after(encoder.conv1, "enc.conv1.out", lambda x: x.tanh().mT)
    reference.after(encoder.groupnorm, "enc.groupnorm.out", lambda x: x.mT)
    reference.after(encoder.conv2, "enc.conv2.out", time_major_gelu)
    reference.after(encoder.conv3, "enc.conv3.out", time_major_gelu)
    encoder.rotary_emb.register_forward_hook(keep_rope)
    reference.after_blocks(encoder.layers, "enc")
    reference.after(encoder.layer_norm, "enc.final")
    encoded = encoder(audio)
    decode_moonshine(reference, model, lambda: encoded, model.config.max_position_embeddings - 1)
    return reference.spell(folder)


@torch.no_grad()
def moonshine_streaming(folder: Path, pcm: np.ndarray) -> Reference:
    model, reference = load(transformers.MoonshineStreamingForConditionalGeneration, folder), Reference()
    encoder, embedder, decoder = model.model.encoder, model.model.encoder.embedder, model.model.decoder
    audio = torch.from_numpy(np.pad(pcm, (0, -len(pcm) % embedder.frame_len)))[None]
    reference.keep("enc.audio.in", audio)
    reference.after(embedder.cmvn, "enc.embedder.cmvn.out")
    reference.after(embedder.comp, "enc.embedder.comp.out")
    reference.after(embedder.linear, "enc.embedder.linear.out", torch.nn.functional.silu)
    reference.after(embedder.conv1, "enc.embedder.conv1.out", lambda x: torch.nn.functional.silu(x).mT)
    reference.after(embedder.conv2, "enc.embedder.conv2.out", lambda x: x.mT)
    reference.after_blocks(encoder.layers, "enc")
    reference.after(encoder.final_norm, "enc.final")
    reference.after(decoder.pos_emb, "adapter.pos_emb")
    reference.after(decoder.proj, "adapter.out")
    # The windows apply only with a mask, and the decoder adds to the encoder's output in place.
    encoded = encoder(audio, attention_mask=torch.ones_like(audio, dtype=torch.long))

    def encode() -> Any:
        return type(encoded)(last_hidden_state=encoded.last_hidden_state.clone())

    decode_moonshine(reference, model, encode, int(6.5 * len(pcm) / 16000) + 24)
    return reference.spell(folder)


def log_mel(pcm: np.ndarray, bins: int) -> torch.Tensor:
    extractor = transformers.WhisperFeatureExtractor(feature_size=bins)
    return extractor(pcm, sampling_rate=16000, return_tensors="pt").input_features


@torch.no_grad()
def whisper(folder: Path, pcm: np.ndarray) -> Reference:
    """In English, without timestamps."""
    model, reference = load(transformers.WhisperForConditionalGeneration, folder), Reference(language="en")
    encoder, decoder, settings = model.model.encoder, model.model.decoder, model.generation_config
    mel = log_mel(pcm, model.config.num_mel_bins)
    reference.keep("enc.mel.in", mel.mT)
    reference.after(encoder.conv1, "enc.conv1.out", time_major_gelu)
    reference.after(encoder.conv2, "enc.conv2.out", time_major_gelu)
    reference.keep("enc.pos_emb", encoder.embed_positions.weight)
    reference.before(encoder.layers[0], "enc.embed.out")
    reference.after_blocks(encoder.layers, "enc")
    reference.after(encoder.layer_norm, "enc.final")
    reference.after(decoder.embed_tokens, "dec.token_emb")
    reference.after(decoder.embed_positions, "dec.pos_emb")
    reference.before(decoder.layers[0], "dec.embed_sum")
    reference.after_blocks(decoder.layers, "dec")
    reference.after(decoder.layer_norm, "dec.out_before_head")

    def suppress(logits: torch.Tensor) -> None:
        logits[settings.suppress_tokens + ([] if reference.tokens else settings.begin_suppress_tokens)] = -torch.inf

    task = [settings.lang_to_id["<|en|>"], settings.task_to_id["transcribe"]] if settings.is_multilingual else []
    prompt, encoded = [settings.decoder_start_token_id, *task, settings.no_timestamps_token_id], encoder(mel)
    limit = 64
    reference.decode(cross_step(model, lambda: encoded), prompt, settings.eos_token_id, limit, suppress=suppress)
    return reference.spell(folder)


def moss_inputs(folder: Path, pcm: np.ndarray, answer: str = "") -> Any:
    """The prompt and the spectrograms, from transformers' own processor."""
    interval = json.loads((folder / "processor_config.json").read_bytes()).get("time_marker_every_seconds", 2)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="<|endoftext|>"
    )
    extractor = transformers.MossTranscribeDiarizeFeatureExtractor()
    processor = transformers.MossTranscribeDiarizeProcessor(extractor, tokenizer, time_marker_every_seconds=interval)
    text = f"{PREFIX}<|audio_pad|>{HEAD}{INSTRUCTION}{TAIL}{answer}"
    return processor(text=text, audio=[pcm], sampling_rate=16000, return_tensors="pt")


@torch.no_grad()
def moss(folder: Path, pcm: np.ndarray) -> Reference:
    """The checkpoint must have transformers' own layout. Only the first 24 tokens are decoded."""
    model, reference = load(transformers.MossTranscribeDiarizeForConditionalGeneration, folder), Reference()
    encoder, adaptor, decoder = model.model.audio_tower, model.model.multi_modal_projector, model.model.language_model
    inputs = dict(moss_inputs(folder, pcm))
    prompt = inputs.pop("input_ids")[0].tolist()
    del inputs["attention_mask"]
    reference.keep("enc.mel.in", inputs["input_features"])
    reference.before(encoder.layers[0], "enc.pos_add.out")
    reference.after_blocks(encoder.layers, "enc")
    reference.after(encoder.layer_norm, "enc.ln_post.out")
    reference.before(adaptor, "enc.merge.out")
    reference.after(adaptor, "enc.adaptor.out")
    reference.after(decoder.embed_tokens, "dec.token_emb")
    reference.before(decoder.layers[0], "dec.audio_injected")
    reference.after_blocks(decoder.layers, "dec")
    reference.after(decoder.norm, "dec.out_before_head")

    def step(tokens: torch.Tensor, cache: Any) -> Any:
        audio = inputs if cache is None else {}
        return model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1, **audio)

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    (end,) = tokenizer.encode("<|im_end|>", add_special_tokens=False).ids
    reference.decode(step, prompt, end, 24, gated_step=8)
    spelt = (tokenizer.id_to_token(token) or f"<|unused_{token}|>" for token in reference.tokens)
    reference.text = tokenizer.decoder.decode(list(spelt)).strip()
    return reference


def parakeet_features(pcm: np.ndarray, bins: int) -> Any:
    """The spectrogram and its mask."""
    extractor = transformers.ParakeetFeatureExtractor(feature_size=bins)
    return extractor(pcm, sampling_rate=16000, return_tensors="pt", return_attention_mask=True)


def decode_transducer(reference: Reference, model: Any, inputs: Any) -> None:
    blank, steps = model.config.blank_token_id, count()

    def keep_predictor(_module: Any, arguments: Any, output: Any) -> None:
        # It runs once at the start, and once after each token.
        if (emitted := next(steps)) in (0, 20):
            reference.keep(f"dec.embed.{emitted}", arguments[0])
            for layer, (hidden, cell) in enumerate(zip(*output[1], strict=True)):
                reference.keep(f"dec.lstm.{layer}.h.{emitted}", hidden)
                reference.keep(f"dec.lstm.{layer}.c.{emitted}", cell)

    model.decoder.lstm.register_forward_hook(keep_predictor)
    reference.after(model.joint, "dec.joint.0", lambda x: x.log_softmax(-1))
    durations = list(range(blank + 1, model.joint.head.out_features)) or None
    chosen = model.generate(**inputs, decoder_start_token_id=blank, suppress_tokens=durations).sequences[0]
    reference.tokens = [token for token in chosen.tolist() if token != blank]


@torch.no_grad()
def parakeet(folder: Path, pcm: np.ndarray) -> Reference:
    head = json.loads((folder / "config.json").read_bytes())["model_type"].removeprefix("parakeet_")
    model, reference = load(getattr(transformers, f"ParakeetFor{head.upper()}"), folder), Reference()
    encoder = model.encoder
    inputs = parakeet_features(pcm, encoder.config.num_mel_bins)
    reference.keep("enc.mel.in", inputs.input_features.mT)
    # The last frame is masked. Leaving it out is the same, and no tensor then has a row that is not valid.
    valid = {name: values[:, : len(pcm) // 160] for name, values in inputs.items()}
    reference.after(encoder.subsampling, "enc.pre_encode.out")
    reference.after(encoder.encode_positions, "enc.pos_emb")
    reference.after_blocks(encoder.layers, "enc")
    reference.after(encoder.layers[-1], "enc.final")
    reference.after(encoder.layers[-1], "dec.enc_out")
    if head == "ctc":
        reference.after(model.ctc_head, "dec.ctc.logprobs", lambda x: x.log_softmax(-1))
        merged = (token for token, _ in groupby(model.generate(**valid)[0].tolist()))
        reference.tokens = [token for token in merged if token != model.config.pad_token_id]
    else:
        decode_transducer(reference, model, valid)
    return reference.spell(folder)


FAMILIES: dict[str, Callable[[Path, np.ndarray], Reference]] = {
    "moonshine": moonshine,
    "moonshine_streaming": moonshine_streaming,
    "whisper": whisper,
    "moss_transcribe_diarize": moss,
    "parakeet_tdt": parakeet,
    "parakeet_rnnt": parakeet,
    "parakeet_ctc": parakeet,
}
