"""Running us and the peers as subprocesses, one at a time."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Run:
    name: str
    texts: dict[Path, str]
    ms: dict[Path, float]
    """From samples in memory to text, warm."""
    wall_ms: float
    rows: list[dict[str, Any]]
    summary: dict[str, Any]
    """The last line."""

    @property
    def total_ms(self) -> float:
        return sum(self.ms.values()) or self.wall_ms


def run(name: str, command: Iterable[object]) -> Run:
    started = time.perf_counter()
    done = subprocess.run([str(part) for part in command], capture_output=True, encoding="utf-8", check=False)
    wall_ms = 1000 * (time.perf_counter() - started)
    rows = [row for row in map(json.loads, done.stdout.splitlines()) if "file" in row]
    # We exit with 1 for an incomplete transcript, which is scored like any other.
    if not rows or (done.returncode and "incomplete" not in done.stderr):
        sys.exit(f"{name} failed: {done.stderr}")
    texts = {Path(row["file"]): row["text"] for row in rows}
    return Run(
        name,
        texts,
        {Path(row["file"]): row["ms"] for row in rows if "ms" in row},
        wall_ms,
        rows,
        json.loads(done.stdout.splitlines()[-1]),
    )


@dataclass
class Runners:
    cli: Path
    models: Path
    threads: int

    @property
    def scratch(self) -> Path:
        (self.models.parent / "bench").mkdir(exist_ok=True)
        return self.models.parent / "bench"

    def ours(self, model: str, files: Iterable[Path], *flags: str, repeat: int = 1) -> Run:
        options = ["--threads", self.threads, "--batch-size", 1, "--repeat", repeat, "--json", *flags]
        return run(" ".join(["transcribe", *flags]), [self.cli, "bench", "-m", self.gguf(model), *options, *files])

    def ours_batched(self, model: str, files: Iterable[Path], *flags: str) -> Run:
        """Timed as a whole process, loading and reading included."""
        options = ["--threads", self.threads, "--format", "json", *flags]
        return run("transcribe, batched, whole process", [self.cli, "-m", self.gguf(model), *options, *files])

    def peer(self, peer: str, model: str, files: Iterable[Path], repeat: int = 1) -> Run:
        path = self.gguf(model) if peer == "transcribe-cpp" else self.models / model
        script = Path(__file__).with_name("peers.py")
        return run(peer, [sys.executable, script, peer, path, *files, "--threads", self.threads, "--repeat", repeat])

    def gguf(self, model: str) -> Path:
        return self.models / f"{model}.gguf"
