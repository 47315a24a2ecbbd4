"""Trains a miniature MOSS to memorise a few synthesized talks, so that tests can go from audio to
labelled segments without the real weights. It writes tests/miniature-moss, in a few minutes.

Needs espeak-ng and sox, and: pip install torch transformers soundfile ./converter
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import transformers
from random_checkpoints import moss, qwen_tokenizer, write_checkpoint
from safetensors.torch import save_file
from transcribe_convert.moss import INSTRUCTION

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "goldens"))
from references import load, moss_inputs  # noqa: E402

FOLDER = ROOT / "tests/miniature-moss"
RATE, SLOT, LEAD_IN, STEPS = 16_000, 3.5, 0.2, 2400
"""Each sentence has a slot of its own, and starts a little way into it."""

SENTENCES = {
    "a": ("en-us", "Good morning, shall we begin now?"),
    "b": ("en-us+f3", "Yes, the report is on your desk."),
    "c": ("en-us", "Thank you, I will read it today."),
    "d": ("en-us+f3", "The numbers look rather good."),
    "e": ("en-gb-scotland+m7", "Sorry, my train was late again."),
    "x": ("cmn", "你好，今天天气好。"),
    "y": ("cmn+f3", "我们去散步吧。"),
}
# The first two are as long as each other, so only their sound tells them apart.
TALKS = {"english": "ab", "chinese": "xy", "swapped": "dcb", "long": "abcdbaceda", "stops": "cbae", "loops": "edca"}


def synthesize() -> dict[str, tuple[np.ndarray, float]]:
    """Each sentence's slot, and when its speech ends."""
    slots = {}
    for key, (voice, text) in SENTENCES.items():
        path = FOLDER / f"{key}.flac"
        wav = subprocess.run(["espeak-ng", "-v", voice, "--stdout", text], capture_output=True, check=True).stdout
        effects = [
            "gain",
            "-6",
            "reverse",
            "silence",
            "1",
            "0.01",
            "0.5%",
            "reverse",
            "pad",
            LEAD_IN,
            SLOT,
            "trim",
            0,
            SLOT,
        ]
        subprocess.run(["sox", "-D", "-V1", "-", "-r", str(RATE), path, *map(str, effects)], input=wav, check=True)
        pcm = soundfile.read(path, dtype="float32")[0]
        slots[key] = pcm, round(np.flatnonzero(abs(pcm) > 0.003)[-1] / RATE, 1)
    return slots


def segments(talk: str, slots: dict[str, tuple[np.ndarray, float]]) -> list[dict[str, Any]]:
    voices = list(dict.fromkeys(SENTENCES[key][0] for key in talk))
    return [
        {
            "start": round(i * SLOT + LEAD_IN, 2),
            "end": round(i * SLOT + slots[key][1], 2),
            "text": SENTENCES[key][1],
            "speaker": voices.index(SENTENCES[key][0]) + 1,
        }
        for i, key in enumerate(talk)
    ]


def answer(turns: list[dict[str, Any]], shift: float = 0) -> str:
    return "".join(f"[{t['start'] + shift:.2f}][S{t['speaker']:02}]{t['text']}[{t['end'] + shift:.2f}]" for t in turns)


def examples(slots: dict[str, tuple[np.ndarray, float]]) -> list[list[tuple[np.ndarray, str]]]:
    """Each lesson in a few forms. Two talks are taught wrongly, to give the real model's faults."""

    def audio(talk: str) -> np.ndarray:
        return np.concatenate([slots[key][0] for key in talk])

    def said(talk: str, shift: float = 0) -> str:
        return answer(segments(talk, slots), shift)

    def after_first_two(talk: str) -> list[tuple[np.ndarray, str]]:
        """What is left once the model has failed, from the end of its last good segment."""
        end = segments(talk, slots)[1]["end"]
        return [(audio(talk)[round(end * RATE) :], said(talk[2:], 2 * SLOT - end))]

    long, stops, loops = TALKS["long"], TALKS["stops"], TALKS["loops"]
    lessons = [[(audio(talk), said(talk))] for talk in TALKS.values() if talk not in (stops, loops)]
    lessons += [[(audio(stops), said(stops[:2]))], after_first_two(stops)]
    lessons += [[(audio(loops), said(loops[:2]) + "[7.20][S03]" + " ha" * 90)], after_first_two(loops)]
    # The long talk in two windows of 23 s; the first is cut somewhere in a pause.
    lessons += [[(audio(long)[: round(cut * RATE)], said(long[:6])) for cut in np.arange(20.2, 21.3, 0.08)]]
    return [*lessons, [(audio(long[4:]), said(long[4:]))]]


def train(model: Any, lessons: list[list[tuple[np.ndarray, str]]]) -> None:
    """The encoder stays random, and is run once. Noise on its output makes the rest robust to rounding."""

    def prepare(pcm: np.ndarray, text: str) -> tuple[torch.Tensor, int, torch.Tensor]:
        inputs, merged = moss_inputs(FOLDER, pcm, text + "<|im_end|>"), []
        hook = model.model.multi_modal_projector.register_forward_pre_hook(lambda _, args: merged.append(args[0]))
        with torch.no_grad():
            model.get_audio_features(
                **{key: value for key, value in inputs.items() if "features" in key or "padding" in key}
            )
        hook.remove()
        return inputs["input_ids"], moss_inputs(FOLDER, pcm)["input_ids"].shape[1], merged[0]

    prepared = [[prepare(*form) for form in lesson] for lesson in lessons]
    # Random features differ little between sounds, so the encoder's last norm is set to spread them.
    frames, norm = torch.cat([lesson[0][2] for lesson in prepared]).reshape(-1, 64), model.model.audio_tower.layer_norm
    norm.weight.data, norm.bias.data = norm.weight / frames.std(0), (norm.bias - frames.mean(0)) / frames.std(0)
    prepared = [[prepare(*form) for form in lesson] for lesson in lessons]
    adaptor, decoder = model.model.multi_modal_projector, model.model.language_model
    optimiser = torch.optim.AdamW([*adaptor.parameters(), *decoder.parameters()], weight_decay=0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS)
    for step in range(STEPS):
        losses = []
        for lesson in (prepared[(3 * step + i) % len(prepared)] for i in range(3)):
            ids, prompt, merged = lesson[int(torch.randint(len(lesson), ()))]
            embeddings = decoder.embed_tokens(ids).clone()
            embeddings[ids == model.config.audio_token_id] = adaptor(merged + 0.2 * torch.randn_like(merged))
            hidden = decoder(inputs_embeds=embeddings, use_cache=False).last_hidden_state[0, prompt - 1 : -1]
            losses.append(torch.nn.functional.cross_entropy(model.lm_head(hidden), ids[0, prompt:], reduction="sum"))
        loss = torch.stack(losses).mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        if step % 101 == 100:
            print(f"step {step + 1}: loss {loss.item():.3f} for each answer", flush=True)


def main() -> None:
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    slots = synthesize()
    lessons = examples(slots)
    # Chinese is left to its bytes, so that its characters span tokens.
    texts = [INSTRUCTION, *(text for lesson in lessons for _, text in lesson if text.isascii())]
    write_checkpoint(FOLDER, moss(qwen_tokenizer(texts, 600), (64, 1, 2, 64), (64, 2, 2, 192, 1, 32, 608)))
    model = load(transformers.MossTranscribeDiarizeForConditionalGeneration, FOLDER)
    model.set_attn_implementation("sdpa")
    # Random positions would drown the sound.
    model.model.audio_tower.embed_positions.weight.data *= 0.1
    train(model, lessons)
    weights = {name: values.bfloat16() for name, values in model.state_dict().items() if name != "lm_head.weight"}
    save_file(weights, FOLDER / "model.safetensors", metadata={"format": "pt"})
    talks = {name: {"sentences": talk, "segments": segments(talk, slots)} for name, talk in TALKS.items()}
    (FOLDER / "talks.json").write_text(json.dumps(talks, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
