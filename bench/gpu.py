"""Runs the gates, WER and the benchmark on a GPU. scripts/check-gpu sets it up; docs/gpu.md explains it."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from recordings import RATE
from runners import Run, output, run
from wer import read_manifest, wer

CLIP = Path("samples/harbour.wav")
GOLDENS = {
    "random-whisper-v3": "goldens/random-whisper-v3",
    "random-streaming-unequal": "goldens/random-streaming-unequal",
    "random-streaming-tiny": "goldens/random-streaming-tiny",
    "random-parakeet-tdt": "goldens/random-parakeet-tdt",
    "random-parakeet-rnnt": "goldens/random-parakeet-rnnt",
    "random-parakeet-ctc": "goldens/random-parakeet-ctc",
    "random-moss": "goldens/random-moss-11s",
    "random-moss-outliers": "goldens/random-moss-outliers-65s",
}
TOKENS_PER_SECOND = 5
LEAST_SPEEDUP, LEAST_MOSS_RATE, MOST_WER_RISE = 2, 200, 0.3


@dataclass
class Check:
    cli: Path
    models: Path
    backend: str
    small: bool
    failures: int = 0

    def report(self, passed: bool, text: str) -> None:
        self.failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {text}", flush=True)

    def checkpoint(self, name: str) -> Path:
        if name == "miniature-moss":
            return Path("tests", name)
        if name == "campplus":
            return Path("target/gpu-kit", name)
        if not (self.models / name).exists():
            subprocess.run([sys.executable, "scripts/random_checkpoints.py", self.models, name], check=True)
        return self.models / name

    def gguf(self, name: str, preset: str) -> Path:
        """Made on the spot, unless it is there."""
        path, whole = self.models / f"{name}-{preset}.gguf", self.models / f"{name}.gguf"
        if not path.exists():
            if not whole.exists():
                subprocess.run([sys.executable, "-m", "transcribe_convert", self.checkpoint(name), whole], check=True)
            if preset == "BF16":
                return whole
            subprocess.run([self.cli, "quantize", whole, path, "--quant", preset], check=True)
        return path

    def transcribe(self, model: Path, files: list[Path], *flags: str, backend: str = "") -> Run:
        options = ["--backend", backend or self.backend, "--format=json", "--no-diarize", *flags]
        return run(model.name, [self.cli, "-m", model, *options, *files])


def check_gates(check: Check, model: Path, goldens: str) -> None:
    done = output([check.cli, "gates", "-m", model, goldens, "--backend", check.backend])
    last = (done.stderr or done.stdout).strip().splitlines()[-1]
    check.report(done.returncode == 0, f"{model.stem}: {last}")
    if done.returncode:
        print(done.stdout, flush=True)


def gates(check: Check) -> None:
    moonshine = check.models / "moonshine-goldens"
    dump = [sys.executable, "goldens/dump.py", str(check.checkpoint("random-moonshine-base")), str(moonshine)]
    subprocess.run(dump, check=True, stdout=subprocess.DEVNULL)
    for name, goldens in (GOLDENS | {"random-moonshine-base": str(moonshine)}).items():
        # MOSS is published in BF16, and these outliers overflow ggml's F16 products on the CPU too.
        for preset in ("F32", "BF16" if "outliers" in name else "F16", "Q8_0", "Q4_K_M"):
            check_gates(check, check.gguf(name, preset), goldens)


def miniature_talk() -> tuple[np.ndarray, str]:
    talk = json.loads(Path("tests/miniature-moss/talks.json").read_text(encoding="utf-8"))["english"]
    parts = [soundfile.read(f"tests/miniature-moss/{name}.flac")[0] for name in talk["sentences"]]
    return np.concatenate(parts), " ".join(each["text"] for each in talk["segments"])


def accuracy(check: Check, manifest: Path | None) -> None:
    """The miniature MOSS is in the repository. Other real weights count if they have been put beside the rest."""
    samples, text = miniature_talk()
    soundfile.write(joined := check.models / "miniature.wav", samples, RATE)
    sets = [(check.gguf("miniature-moss", "Q8_0"), {joined: text})]
    if manifest:
        real = [
            path for family in ("moonshine", "whisper", "parakeet") for path in check.models.glob(f"{family}-*.gguf")
        ]
        check.report(bool(real), f"{len(real)} real models in {check.models}")
        sets += [(path, read_manifest(manifest)) for path in sorted(real)]
    for model, files in sets:
        gpu, cpu = (wer(files, check.transcribe(model, list(files), backend=b).texts) for b in (check.backend, "cpu"))
        check.report(gpu <= cpu + MOST_WER_RISE, f"{model.name}: WER {gpu:.2f}, and {cpu:.2f} on the CPU")


def vad_and_speakers(check: Check) -> None:
    """The VAD always runs on the CPU, and decides what the device hears. The speaker model shares the device."""
    for preset in ("F16", "Q8_0"):
        check_gates(check, check.gguf("campplus", preset), "goldens/campplus")
    noise = np.random.default_rng(0).normal(0, 0.003, 8 * RATE)
    soundfile.write(padded := check.models / "padded.wav", np.concatenate([noise, miniature_talk()[0], noise]), RATE)
    soundfile.write(empty := check.models / "noise.wav", noise, RATE)
    model = check.gguf("miniature-moss", "Q8_0")
    flags = ["--format=json", "--speaker-model", check.gguf("campplus", "F16"), padded, empty]

    def turns(backend: str) -> list[list[tuple[int, str]]]:
        rows = run(model.name, [check.cli, "-m", model, "--backend", backend, *flags]).rows
        return [[(segment["speaker"], segment["text"]) for segment in row["segments"]] for row in rows]

    (talk, nothing), on_cpu = turns(check.backend), turns("cpu")
    check.report(not nothing, f"the VAD: noise gives {len(nothing)} turns")
    check.report(
        bool(talk) and talk == on_cpu[0], f"speakers within noise: {len(talk)} turns, {len(on_cpu[0])} on the CPU"
    )


def transformers_ms(folder: Path, pcm: np.ndarray, tokens: int, device: str) -> float:
    """In BF16, from samples in memory to so many tokens."""
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder, dtype=torch.bfloat16).to(device).eval()
    bands = getattr(model.config, "num_mel_bins", 0)
    mel = transformers.WhisperFeatureExtractor(feature_size=bands) if bands else None
    start, end = model.config.decoder_start_token_id, model.config.eos_token_id
    ids = {"decoder_start_token_id": start, "eos_token_id": end, "pad_token_id": end}
    settings = transformers.GenerationConfig(min_new_tokens=tokens, max_new_tokens=tokens, **ids)

    def once() -> float:
        started = time.perf_counter()
        audio = mel(pcm, sampling_rate=RATE, device=device).input_features[0] if mel else pcm
        inputs = torch.as_tensor(audio)[None].to(device, torch.bfloat16)
        # Whisper's own `generate` would add retries and a language's detection.
        made = transformers.GenerationMixin.generate(model, inputs, generation_config=settings).tolist()[0]
        assert len(made) == 1 + tokens
        return 1000 * (time.perf_counter() - started)

    return statistics.median([once() for _ in range(6)][1:])


def speed(check: Check) -> None:
    pcm = soundfile.read(CLIP, dtype="float32")[0]
    device = {"cuda": "cuda", "metal": "mps"}.get(check.backend, "cpu")
    for name in ("random-moonshine-base", "random-whisper-v3" if check.small else "random-whisper-large"):
        limit = f"--max-tokens={TOKENS_PER_SECOND * len(pcm) // RATE}"
        flags = ["--backend", check.backend, "--plain", "-l", "en", "--timestamps=none", limit, "--json"]
        ours = run(name, [check.cli, "bench", "-m", check.gguf(name, "Q8_0"), *flags, CLIP])
        theirs = transformers_ms(check.checkpoint(name), pcm, ours.summary["tokens"], device)
        times = f"{ours.total_ms:.0f} ms, transformers {theirs:.0f} ms, for {ours.summary['tokens']} tokens"
        check.report(theirs >= LEAST_SPEEDUP * ours.total_ms, f"{name}: {times} ({theirs / ours.total_ms:.1f} times)")

    name = "random-parakeet-tdt" if check.small else "random-parakeet-full"
    command = [check.cli, "bench", "-m", check.gguf(name, "Q8_0"), "--plain", "--json", CLIP, "--backend"]
    gpu_ms, cpu_ms = (run(name, [*command, backend]).total_ms for backend in (check.backend, "cpu"))
    check.report(cpu_ms >= LEAST_SPEEDUP * gpu_ms, f"{name}: {gpu_ms:.0f} ms, and {cpu_ms:.0f} ms on the CPU")

    name, seconds, count = ("random-moss", 40, 4) if check.small else ("random-moss-full", 120, 64)
    soundfile.write(talk := check.models / "talk.wav", np.resize(pcm, seconds * RATE), RATE)
    batch = ["--plain", f"--max-tokens={TOKENS_PER_SECOND * seconds}"]
    done = check.transcribe(check.gguf(name, "Q8_0"), [talk] * count, *batch)
    # A recording that ended by itself has had fewer tokens, and would flatter the rate.
    is_full = len(done.rows) == count and all("token limit" in json.dumps(row) for row in done.rows)
    rate = 1000 * seconds * count / done.wall_ms
    check.report(is_full and rate > LEAST_MOSS_RATE, f"{name}: {rate:.0f} s of audio a second, loading included")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cli", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--manifest", type=Path, help="speech for the WER of real models")
    parser.add_argument("--backend", default="cuda", choices=["cuda", "metal", "emulated"])
    parser.add_argument("--small", action="store_true", help="time small models, to try this script without a GPU")
    args = parser.parse_args()
    # torch's wheels bring the cuBLAS that the binary needs.
    folders = [path.parent for path in Path(torch.__file__).parent.parent.glob("nvidia/*/lib/libcublas.so.*")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders)])
    )
    subprocess.run([args.cli, "--list-devices"], check=True)
    args.models.mkdir(parents=True, exist_ok=True)
    check = Check(args.cli, args.models, args.backend, args.small)
    # Without the device, this stops at once.
    accuracy(check, args.manifest)
    gates(check)
    vad_and_speakers(check)
    speed(check)
    sys.exit(f"{check.failures} checks failed" if check.failures else 0)


if __name__ == "__main__":
    main()
