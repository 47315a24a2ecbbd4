"""Converts Hugging Face speech-to-text checkpoints to GGUF, in transcribe.cpp's schema."""

from .checkpoint import Checkpoint, ConversionError
from .convert import convert, plan
from .sources import open_checkpoint

__all__ = ["Checkpoint", "ConversionError", "convert", "open_checkpoint", "plan"]
