"""The suite for full-size MOSS in batches and on a long recording. Its weights are random."""

import json
from pathlib import Path

from recordings import clips_near, looped_chapters
from runners import Runners, output

MODEL = "random-moss-full-Q8_0"


def prompt_length(runners: Runners, recording: Path, model: str = MODEL) -> int:
    dump = runners.scratch / "dump"
    output([runners.cli, "-m", runners.gguf(model), recording, "--max-tokens=1", "--dump-dir", dump])
    return int(json.loads((dump / "dec.token_emb.json").read_text())["shape"][0])


def moss(runners: Runners, speech: Path) -> None:
    (clip,), (long,) = clips_near(speech, 11, 1), looped_chapters(speech, runners.scratch, 600)

    def decode_ms(count: int, tokens: int) -> float:
        flags = ["--plain", "--batch-jsonl", f"--max-tokens={tokens}", f"--threads={runners.threads}"]
        lines = output([runners.cli, "-m", runners.gguf(MODEL), *flags, *[clip] * count]).stdout
        return float(sum(json.loads(line).get("decode_ms", 0) for line in lines.splitlines()))

    one, eight = ((decode_ms(count, 151) - decode_ms(count, 1)) / 150 / count for count in (1, 8))
    print(
        f"\nTokens a second: {1000 / one:.0f} alone, {1000 / eight:.0f} in a batch of 8 ({one / eight:.1f} times)",
        flush=True,
    )
    summary = runners.ours(MODEL, [long], "--plain", "--max-tokens", "8").summary
    # 28 layers of 8 heads, and 520 bytes for each position of one. The small model's prompt is as good as equal.
    weights, cache = (
        runners.gguf(MODEL).stat().st_size / 1e6,
        prompt_length(runners, long, "random-moss-F32") * 28 * 8 * 520 / 1e6,
    )
    print(f"10 minutes: {summary['mean_ms'] / 1000:.0f} s and {summary['peak_memory_mb']} MB", end="; ")
    print(f"weights {weights:.0f} MB, cache {cache:.0f} MB")
