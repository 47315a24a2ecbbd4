"""What the package raises."""

from ._transcript import Transcript


class Error(Exception):
    """Any failure of the library."""


class ModelError(Error):
    """The model cannot be found, downloaded, converted or read."""


class AudioError(Error):
    """The audio is unreadable, damaged or out of range."""


class UnsupportedError(Error, ValueError):
    """An option is not valid, or the model cannot do what it asks."""


class OutOfMemoryError(Error, MemoryError):
    """The machine or the device has too little memory."""


class IncompleteError(Error):
    """Some of the speech is not in the transcript. `result` has the rest, and its `gaps` say where and why."""

    def __init__(self, result: Transcript) -> None:
        super().__init__(result)
        self.result = result

    @property
    def text(self) -> str:
        """The text that could be had."""
        return self.result.text

    def __str__(self) -> str:
        first, *more = self.result.gaps
        return f"the transcript is incomplete: {first}" + (f"; and {len(more)} more" if more else "")
