"""The `transcribe-convert` command."""

import argparse
import sys
from pathlib import Path

from .checkpoint import Checkpoint, ConversionError
from .convert import convert


def main() -> None:
    parser = argparse.ArgumentParser(description="Convert a speech-to-text checkpoint to GGUF, keeping its float type.")
    parser.add_argument("checkpoint", help="a Hugging Face folder, or a hub id such as UsefulSensors/moonshine-tiny")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    args = parser.parse_args()
    try:
        convert(Checkpoint(args.checkpoint), args.output)
    except (ConversionError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB)", file=sys.stderr)
