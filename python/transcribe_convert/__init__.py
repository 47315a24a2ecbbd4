"""Converts Hugging Face speech-to-text checkpoints to GGUF, in transcribe.cpp's schema."""

from .checkpoint import Checkpoint, ConversionError
from .convert import convert, plan

__all__ = ["Checkpoint", "ConversionError", "convert", "plan"]
