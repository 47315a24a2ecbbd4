"""faster-whisper's API, so that a program moves by changing its import. docs/python.md lists the differences."""

from .audio import decode_audio
from .transcribe import BatchedInferencePipeline, Segment, TranscriptionInfo, WhisperModel, Word
from .utils import available_models, download_model, format_timestamp

__version__ = "1.2.1"
"""The release of faster-whisper that this follows."""
__all__ = [
    "BatchedInferencePipeline",
    "Segment",
    "TranscriptionInfo",
    "WhisperModel",
    "Word",
    "available_models",
    "decode_audio",
    "download_model",
    "format_timestamp",
]
