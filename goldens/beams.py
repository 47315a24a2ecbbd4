"""Prints what transformers' beam search makes of some clips, as JSON lines.

Usage: beams.py CHECKPOINT [AUDIO...]

Without audio it takes parts of the sample that start and end within words, where a search has
something to decide; the tests compare with that output, in goldens/<variant>/beams.jsonl.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import transformers
from references import load, log_mel
from tokenizers import Tokenizer
from transcribe_convert import Checkpoint

BEAMS = 5


def search(model: Any, pcm: np.ndarray, beams: int) -> list[int]:
    if model.config.model_type == "whisper":
        mel = log_mel(pcm, model.config.num_mel_bins)
        return list(model.generate(mel, language="en", task="transcribe", num_beams=beams)[0].tolist())
    return list(model.generate(torch.from_numpy(pcm)[None], num_beams=beams)[0].tolist())


def main() -> None:
    folder = Checkpoint(sys.argv[1]).folder
    model, tokenizer = (
        load(transformers.AutoModelForSpeechSeq2Seq, folder),
        Tokenizer.from_file(str(folder / "tokenizer.json")),
    )
    sample = str(Path(__file__).parent.parent / "samples/harbour.wav")
    parts = [{"start": start, "stop": start + 30_000} for start in range(7_000, 130_000, 11_000)]
    clips: list[dict[str, Any]] = [{"file": file} for file in sys.argv[2:]] or parts
    for clip in clips:
        pcm = soundfile.read(**({"file": sample} | clip), dtype="float32")[0]
        greedy, text = (tokenizer.decode(search(model, pcm, beams)).strip() for beams in (1, BEAMS))
        print(json.dumps(clip | {"text": text, "greedy": greedy}), flush=True)


if __name__ == "__main__":
    main()
