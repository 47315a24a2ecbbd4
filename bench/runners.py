"""Running us and the peers as subprocesses, one at a time."""

import json
import subprocess
import sys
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
    peak_mb: int
    rows: list[dict[str, Any]]
    summary: dict[str, Any]
    """Its own last line."""

    @property
    def total_ms(self) -> float:
        return sum(self.ms.values()) or self.wall_ms


def output(command: Iterable[object]) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(part) for part in command], capture_output=True, encoding="utf-8", check=False)


def run(name: str, command: Iterable[object]) -> Run:
    done = output([sys.executable, "-S", Path(__file__).with_name("timed.py"), *command])
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    rows = [line for line in lines if "file" in line]
    # We exit with 1 for an incomplete transcript, which is scored like any other.
    if not rows or (done.returncode and "incomplete" not in done.stderr):
        sys.exit(f"{name} failed: {done.stderr}")
    texts, ms = ({Path(row["file"]): row[key] for row in rows if key in row} for key in ("text", "ms"))
    return Run(name, texts, ms, lines[-1]["wall_ms"], lines[-1]["peak_mb"], rows, lines[-2])


@dataclass
class Runners:
    cli: Path
    models: Path
    threads: int
    rows: str
    """A pattern for the rows or the models to run."""
    everyday: Path
    """The folder of everyday recordings."""
    baseline: Path | None = None
    """Another build of the command line."""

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

    def peer(self, peer: str, model: str, files: Iterable[Path], *flags: str, repeat: int = 1) -> Run:
        path = self.gguf(model) if peer == "transcribe-cpp" else self.models / model
        if peer == "openvino":
            path = self.models / f"{model}-openvino"
        script = Path(__file__).with_name("peers.py")
        return run(
            peer, [sys.executable, script, peer, path, *files, "--threads", self.threads, "--repeat", repeat, *flags]
        )

    def profile(self, model: str, files: Iterable[Path], *flags: str) -> str:
        command = [self.cli, "bench", "-m", self.gguf(model), "--threads", self.threads, "--profile", *flags, *files]
        return output(command).stdout.split("\n\n")[1]

    def gguf(self, model: str) -> Path:
        return self.models / f"{model}.gguf"
