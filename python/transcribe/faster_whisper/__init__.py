"""faster-whisper's API, so that a program moves by changing its import. docs/python.md lists the differences."""

from .audio import decode_audio
from .transcribe import BatchedInferencePipeline, Segment, TranscriptionInfo, WhisperModel, Word

__all__ = ["BatchedInferencePipeline", "Segment", "TranscriptionInfo", "WhisperModel", "Word", "decode_audio"]
