"""Makes goldens: runs a checkpoint through transformers and writes every gate with its bound.

By default it keeps a sample of each tensor and each row's sum; --whole writes whole tensors in
transcribe.cpp's dump format. Needs: pip install torch transformers soundfile ./converter
"""

import argparse
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from bounds import bound
from campplus import campplus
from references import FAMILIES, Reference
from transcribe_convert import Checkpoint, open_checkpoint, plan

SAMPLES, EDGE_SAMPLES = 768, 48


def fingerprint(checkpoint: Checkpoint) -> str:
    """A SHA-256 of the norms' gains as the GGUF file has them, which no preset changes."""
    digest = hashlib.sha256()
    for tensor in sorted(plan(checkpoint).tensors, key=lambda tensor: tensor.name):
        if "norm" in tensor.name and tensor.name.endswith(".weight"):
            digest.update(tensor.read(checkpoint).astype("<f4").tobytes())
    return digest.hexdigest()


def sample_indices(rows: int, width: int) -> np.ndarray:
    """Points along all four edges, and others that the golden ratio spreads over the rest."""
    down, across = (np.linspace(0, size - 1, EDGE_SAMPLES).astype(int) for size in (rows, width))
    spread = (np.arange(SAMPLES) * (5**0.5 - 1) / 2 % 1 * rows * width).astype(int)
    edges = [across, (rows - 1) * width + across, down * width, down * width + width - 1]
    return np.unique(np.concatenate([spread, *edges]))


def append_sample(samples: bytearray, values: np.ndarray) -> dict[str, Any]:
    rows = values.reshape(-1, values.shape[-1])
    indices, offset = sample_indices(*rows.shape), len(samples)
    samples += indices.astype("<u4").tobytes() + values.ravel()[indices].astype("<f4").tobytes()
    samples += rows.sum(axis=1, dtype=np.float64).astype("<f4").tobytes()
    size = {"max_abs": float(f"{np.abs(values).max():.4g}"), "mean_abs": float(f"{np.abs(values).mean():.4g}")}
    return {"offset": offset, "count": len(indices), "size": size}


def write_whole(folder: Path, entry: dict[str, Any], values: np.ndarray) -> str:
    sidecar = Path(entry["case"], entry["stage_dir"], "ref", f"{entry['name']}.json")
    (folder / sidecar).parent.mkdir(parents=True, exist_ok=True)
    statistics = {
        "min": values.min(),
        "max": values.max(),
        "mean": values.mean(dtype=np.float64),
        "rms": np.sqrt(np.square(values, dtype=np.float64).mean()),
        "p99_abs": np.percentile(np.abs(values), 99),
    }
    fields = {key: entry[key] for key in ("name", "stage", "shape", "dtype")}
    fields |= {"layout": "row-major", "source": {"kind": "transformers"}}
    (folder / sidecar).write_text(json.dumps(fields | {key: float(value) for key, value in statistics.items()}))
    values.astype("<f4").tofile((folder / sidecar).with_suffix(".f32"))
    return sidecar.as_posix()


def write(folder: Path, checkpoint: Checkpoint, audio: Path, length: int, reference: Reference, *, whole: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    family, variant = plan(checkpoint).architecture, checkpoint.name.lower()
    samples, entries = bytearray(), []
    for name, values in reference.gates.items():
        stage = "decode" if name.startswith("dec.") else "encoder"
        entry = {"case": audio.stem, "stage_dir": stage, "stage": stage, "name": name, "shape": list(values.shape)}
        entry |= {"dtype": "f32"}
        extra = (
            {"rel_path": write_whole(folder, entry, values)} if whole else {"sample": append_sample(samples, values)}
        )
        entries.append(entry | {"bound": bound(family, variant, name, values)} | extra)
    if samples:
        (folder / "samples.bin").write_bytes(samples)
    header = {
        "family": family,
        "variant": variant,
        "audio": Path(os.path.relpath(audio, folder)).as_posix(),
        "samples": length,
        "fingerprint": fingerprint(checkpoint),
        "language": reference.language,
        "text": reference.text,
        "tokens": reference.tokens,
    }
    lines = [f"  {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}," for key, value in header.items()]
    tensors = ",\n".join(f"    {json.dumps(entry)}" for entry in entries)
    text = "\n".join(["{", *lines, '  "tensors": [', tensors, "  ]", "}", ""])
    (folder / "dump_coverage.json").write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", help="what transcribe-convert takes")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--audio", type=Path, default=Path(__file__).parent.parent / "samples/harbour.wav")
    parser.add_argument("--whole", action="store_true", help="write whole tensors")
    parser.add_argument("--seconds", type=float, help="repeat or cut the clip to this length")
    args = parser.parse_args()
    pcm, rate = soundfile.read(args.audio, dtype="float32")
    if rate != 16000 or pcm.ndim != 1:
        parser.error("the clip must be 16 kHz mono")
    pcm = np.resize(pcm, round(args.seconds * rate)) if args.seconds else pcm
    checkpoint = open_checkpoint(args.checkpoint)
    reference = (FAMILIES | {"campplus": campplus})[checkpoint.config["model_type"]](checkpoint.folder, pcm)
    write(args.folder, checkpoint, args.audio, len(pcm), reference, whole=args.whole)
    print(f"{len(reference.gates)} gates, {len(reference.tokens)} tokens: {reference.text}")


if __name__ == "__main__":
    main()
