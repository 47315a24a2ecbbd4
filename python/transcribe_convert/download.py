"""Fetching a checkpoint from the hub: its settings and its safetensors, and nothing that could run."""

import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tqdm import tqdm

PATTERNS = ["*.json", "merges.txt", "model.safetensors", "model-*-of-*.safetensors"]
SUBFOLDERS = "*/*"

Progress = Callable[[int, int], None]
"""It gets the bytes so far, and the bytes in all."""


def download(repository: str, progress: Progress | None) -> Path:
    """Without `progress`, the hub's client shows its own bars."""
    is_done = False

    def report(done: int, total: int) -> None:
        # A bar shows itself once more when it is collected, which can be during the next stage.
        if progress and not is_done:
            progress(done, total)

    bar = reporting_bar(repository, report) if progress else None
    folder = snapshot_download(repository, allow_patterns=PATTERNS, ignore_patterns=SUBFOLDERS, tqdm_class=bar)
    is_done = True
    return Path(folder)


def reporting_bar(repository: str, progress: Progress) -> type[tqdm]:
    # A bar learns its total only file by file. Offline there is none, and the cache may still serve.
    total = 0
    with suppress(Exception):
        files = snapshot_download(repository, allow_patterns=PATTERNS, ignore_patterns=SUBFOLDERS, dry_run=True)
        total = sum(file.file_size or 0 for file in files if file.will_download)
    most = 0

    class Bar(tqdm):
        def __init__(self, *args: Any, **style: Any) -> None:
            style.pop("name", None)
            super().__init__(*args, **style | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> bool:
            # There is a bar for the bytes that arrive, and one for those that are written.
            nonlocal most
            if self.unit == "B" and total:
                most = max(most, self.n)
                progress(min(most, total), total)
            return True

    return Bar
