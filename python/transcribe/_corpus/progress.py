"""The hours that are done and the time that is left, on stderr."""

import sys
import time
from datetime import timedelta

SECONDS_BETWEEN_LOG_LINES = 30


class Progress:
    """The total is an estimate, which is corrected by how the finished files compare with theirs."""

    def __init__(self, files: int, estimated_seconds: float) -> None:
        self._files = files
        self._estimate = estimated_seconds
        self._done_files = 0
        self._done_seconds = 0.0
        self._done_estimate = 0.0
        self._started = time.monotonic()
        self._last_line = -float("inf")
        self._show(f"0 of {files:,} files, 0.00 of about {estimated_seconds / 3600:,.2f} h of audio")

    def advance(self, files: int, seconds: float, estimated_seconds: float) -> None:
        self._done_files += files
        self._done_seconds += seconds
        self._done_estimate += estimated_seconds
        left_per_done = max(0, self._estimate / self._done_estimate - 1)
        left = timedelta(seconds=round((time.monotonic() - self._started) * left_per_done))
        hours = self._done_seconds / 3600
        audio = f"{hours:,.2f} of about {hours * (1 + left_per_done):,.2f} h of audio"
        self._show(f"{self._done_files:,} of {self._files:,} files, {audio}, {left} left")

    def _show(self, line: str) -> None:
        if sys.stderr.isatty():
            # The cursor stays at the start, so that an error's line replaces this one.
            print(f"\x1b[K{line}", end="\r", file=sys.stderr, flush=True)
        elif self._done_files == self._files or time.monotonic() - self._last_line >= SECONDS_BETWEEN_LOG_LINES:
            print(line, file=sys.stderr, flush=True)
            self._last_line = time.monotonic() if self._done_files else -float("inf")


def say(line: str) -> None:
    print(f"\x1b[K{line}" if sys.stderr.isatty() else line, file=sys.stderr, flush=True)
