"""faster-whisper's helpers."""

import re
from os import PathLike, fspath

from .. import _native
from .._errors import UnsupportedError

SIZES = "tiny.en tiny base.en base small.en small medium.en medium large-v1 large-v2 large-v3 large"
DISTILLED = "distil-large-v2 distil-medium.en distil-small.en distil-large-v3 distil-large-v3.5"
CONVERTED_COPY = re.compile(r"Systran/faster-(?:(distil-)whisper-|whisper-)|mobiuslabsgmbh/faster-whisper-")
"""The start of the ids that faster-whisper's short names stand for."""


def available_models() -> list[str]:
    """The short names."""
    return [*SIZES.split(), *DISTILLED.split(), "large-v3-turbo", "turbo"]


def our_name(size_or_id: str | PathLike[str], revision: str | None) -> str:
    if revision not in (None, "main"):
        raise UnsupportedError("revision can only be 'main'; for another, download it and name its folder")
    name = fspath(size_or_id)
    return CONVERTED_COPY.sub(r"\1", name) if CONVERTED_COPY.match(name) else name


def download_model(
    size_or_id: str,
    output_dir: None = None,
    local_files_only: bool = False,
    cache_dir: str | None = None,
    revision: str | None = None,
    use_auth_token: str | bool | None = None,
) -> str:
    """The path of the model's GGUF file, which `WhisperModel` takes."""
    if output_dir is not None:
        raise UnsupportedError("output_dir is not supported; pass cache_dir")
    token = use_auth_token if isinstance(use_auth_token, str) else None
    return str(_native.resolve(our_name(size_or_id, revision), cache_dir, token, local_files_only, lambda *_: None))


def format_timestamp(seconds: float, always_include_hours: bool = False, decimal_marker: str = ".") -> str:
    """Such as `01:02.500`."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    hours = f"{minutes // 60:02}:" if always_include_hours or minutes >= 60 else ""
    return f"{hours}{minutes % 60:02}:{milliseconds // 1000:02}{decimal_marker}{milliseconds % 1000:03}"
