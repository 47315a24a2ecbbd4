"""Finds the frames of Whisper's padding that its encoder makes into attention sinks, for `padding.rs`.

Usage: python bench/sinks.py CHECKPOINT CLIP...; the clips are short, and at 16 kHz.
"""

import sys
from collections import Counter

import soundfile
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

SINK_NORM = 3
"""A sink's norm is above so many times the median; most have 15 to 35 times."""


@torch.inference_mode()
def main(checkpoint: str, *clips: str) -> None:
    encoder = WhisperModel.from_pretrained(checkpoint, dtype=torch.float32).encoder
    extractor = WhisperFeatureExtractor.from_pretrained(checkpoint)
    counts: Counter[int] = Counter()
    for clip in clips:
        samples, rate = soundfile.read(clip, dtype="float32")
        mel = extractor(samples, sampling_rate=rate, return_tensors="pt").input_features
        # The last state is normalised.
        norms = encoder(mel, output_hidden_states=True).hidden_states[-2][0].norm(dim=-1)
        counts.update((norms > SINK_NORM * norms.median()).nonzero()[:, 0].tolist())
    print(sorted(frame for frame, count in counts.items() if 2 * count > len(clips)))


if __name__ == "__main__":
    main(*sys.argv[1:])
