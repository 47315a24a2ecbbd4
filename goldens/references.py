"""Each family's greedy decode in transformers, at F32, with hooks on its gates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer


@dataclass
class Reference:
    gates: dict[str, np.ndarray] = field(default_factory=dict)
    tokens: list[int] = field(default_factory=list)
    text: str = ""
    language: str | None = None

    def keep(self, name: str, tensor: torch.Tensor) -> None:
        """Only the first tensor of a name counts, which for a decoder is the prompt's."""
        self.gates.setdefault(name, tensor.detach().float().squeeze().numpy().copy())

    def after(self, module: torch.nn.Module, name: str, change: Callable[[Any], torch.Tensor] = lambda x: x) -> None:
        def hook(_module: Any, _inputs: Any, output: Any) -> None:
            self.keep(name, change(output[0] if isinstance(output, tuple) else output))

        module.register_forward_hook(hook)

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
            logits, cache = output.logits[0, -1].clone(), output.past_key_values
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


def decode_moonshine(reference: Reference, model: Any, encode: Callable[[], Any], limit: int) -> None:
    decoder, config = model.model.decoder, model.config
    reference.after(decoder.embed_tokens, "dec.token_emb")
    reference.after(decoder.embed_tokens, "dec.embed_sum")
    reference.after_blocks(decoder.layers, "dec")
    reference.after(decoder.norm, "dec.out_before_head")

    def step(tokens: torch.Tensor, cache: Any) -> Any:
        return model(encoder_outputs=encode(), decoder_input_ids=tokens, past_key_values=cache, use_cache=True)

    reference.decode(step, [config.decoder_start_token_id], config.eos_token_id, limit)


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


FAMILIES: dict[str, Callable[[Path, np.ndarray], Reference]] = {"moonshine": moonshine}
