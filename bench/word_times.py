"""Word starts from a forced alignment with wav2vec2, to score ours against. Needs torch and transformers."""

import json
import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

MODEL = "facebook/wav2vec2-base-960h"
FRAME = 0.02


def first_frames(log_probs: np.ndarray, labels: list[int]) -> list[int]:
    """Where each label starts on the likeliest CTC path that spells them all. Label 0 is the blank."""
    states = np.zeros(2 * len(labels) + 1, int)
    states[1::2] = labels
    may_skip = states != np.r_[0, 0, states[:-2]]
    scores = np.r_[0.0, np.full(len(states) - 1, -np.inf)]
    steps = []
    for frame in log_probs:
        skipping = np.where(may_skip, np.r_[-np.inf, -np.inf, scores[:-2]], -np.inf)
        choices = np.stack([scores, np.r_[-np.inf, scores[:-1]], skipping])
        steps.append(choices.argmax(axis=0))
        scores = choices.max(axis=0) + frame[states]
    state, starts = len(states) - 2 + int(scores[-2:].argmax()), {}
    for i in reversed(range(len(steps))):
        starts[state] = i
        state -= int(steps[i][state])
    return [starts[2 * i + 1] for i in range(len(labels))]


def forced_starts(files: dict[Path, str], cache: Path) -> dict[str, list[float]]:
    """For each file's name, the start of each word of its reference."""
    known: dict[str, list[float]] = json.loads(cache.read_text()) if cache.exists() else {}
    if missing := [file for file in files if file.name not in known]:
        import torch
        from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

        model, processor = Wav2Vec2ForCTC.from_pretrained(MODEL).eval(), Wav2Vec2Processor.from_pretrained(MODEL)
        for file in missing:
            with torch.no_grad():
                logits = model(**processor(soundfile.read(file)[0], sampling_rate=16000, return_tensors="pt")).logits
            letters = files[file].replace(" ", "|")
            labels = processor.tokenizer.convert_tokens_to_ids(list(letters))
            frames = first_frames(logits[0].log_softmax(-1).numpy(), labels)
            known[file.name] = [FRAME * frames[i] for i in range(len(letters)) if i == 0 or letters[i - 1] == "|"]
        cache.write_text(json.dumps(known))
    return known


def start_errors(files: dict[Path, str], results: list[dict[str, Any]], folder: Path) -> list[float]:
    """By how many ms each right word of `files` starts later than in the forced alignment."""
    truth = forced_starts(files, folder / "forced.json")
    errors = []
    for result in (result for result in results if Path(result["file"]) in files):
        words, file = [word for segment in result["segments"] for word in segment["words"]], Path(result["file"])
        heard = [re.sub("[^A-Z']", "", word["word"].upper()) for word in words]
        for ours, theirs, count in SequenceMatcher(None, heard, files[file].split(), False).get_matching_blocks():
            errors += [1000 * (words[ours + i]["start"] - truth[file.name][theirs + i]) for i in range(count)]
    return errors
