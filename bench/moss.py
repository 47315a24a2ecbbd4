"""The suite for MOSS at full size. Its weights are random, so both sides decode the same number of tokens."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import soundfile
from recordings import RATE, joined_chapters
from runners import Runners

MODEL = "random-moss-full-Q8_0"


def peer_times(runners: Runners, pcm: np.ndarray, tokens: int) -> tuple[float, float]:
    """Milliseconds for the encoder and the prompt, and for each token. Its context sets its token limit."""
    os.environ["TRANSCRIBE_NO_REPETITION_GUARD"] = "1"
    import transcribe_cpp as peer

    peer.set_log_callback(None)
    model = peer.Model(runners.gguf(MODEL), backend="cpu")

    def run(count: int) -> tuple[float, float]:
        try:
            timings = model.session(n_threads=runners.threads, n_ctx=tokens + count).run(pcm.data).timings
        except peer.OutputTruncated as error:
            assert error.partial_result
            timings = error.partial_result.timings
        return timings.mel_ms + timings.encode_ms, timings.decode_ms

    (_, fewer), (encode, more) = run(256), run(400)
    per_token = (more - fewer) / 144
    return encode + fewer - 256 * per_token, per_token


def moss(runners: Runners, speech: Path) -> None:
    pcm = np.concatenate(
        [soundfile.read(file, dtype="float32")[0] for file in joined_chapters(speech, runners.scratch)]
    )
    clip, long, dump = runners.scratch / "11s.wav", runners.scratch / "600s.wav", runners.scratch / "dump"
    soundfile.write(clip, pcm[: 11 * RATE], RATE)
    soundfile.write(long, pcm[: 600 * RATE], RATE)
    subprocess.run(
        [runners.cli, "-m", runners.gguf(MODEL), clip, "--max-tokens=1", "--dump-dir", dump],
        capture_output=True,
        check=False,
    )
    prompt = json.loads((dump / "dec.token_emb.json").read_text())["shape"][0]

    ours = runners.ours(MODEL, [clip], "--plain", "--max-tokens", "400").summary
    first, each = ours["first_token_ms"], (ours["mean_ms"] - ours["first_token_ms"]) / 399
    their_first, their_each = peer_times(runners, pcm[: 11 * RATE], prompt)
    print(f"\n{MODEL}, 11 s, a prompt of {prompt} tokens\n")
    print("| | transcribe | transcribe-cpp | Relative |\n|---|--:|--:|--:|")
    print(f"| Encoder and prompt, ms | {first:.0f} | {their_first:.0f} | {their_first / first:.2f} |")
    print(f"| Each token, ms | {each:.1f} | {their_each:.1f} | {their_each / each:.2f} |")

    def decode_ms(count: int, tokens: int) -> float:
        flags = ["--plain", "--batch-jsonl", f"--max-tokens={tokens}", f"--threads={runners.threads}"]
        command = [runners.cli, "-m", runners.gguf(MODEL), *flags, *[clip] * count]
        lines = subprocess.run([str(part) for part in command], capture_output=True, check=False).stdout
        return float(sum(json.loads(line).get("decode_ms", 0) for line in lines.splitlines()))

    one, eight = ((decode_ms(count, 151) - decode_ms(count, 1)) / 150 / count for count in (1, 8))
    print(
        f"\nTokens a second: {1000 / one:.0f} alone, {1000 / eight:.0f} in a batch of 8 ({one / eight:.1f} times)",
        flush=True,
    )
    summary = runners.ours(MODEL, [long], "--plain", "--max-tokens", "8").summary
    weights, cache = runners.gguf(MODEL).stat().st_size / 1e6, (7840 + prompt - 141 + 8) * 28 * 2 * 1024 * 2 / 1e6
    print(f"10 minutes: {summary['mean_ms'] / 1000:.0f} s and {summary['peak_memory_mb']} MB", end="; ")
    print(f"weights {weights:.0f} MB, cache {cache:.0f} MB")
