"""The `transcribe-convert` command."""

import argparse
import json
import sys
from pathlib import Path

from .checkpoint import ConversionError
from .convert import convert
from .download import Progress
from .sources import open_checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description="Convert a speech-to-text checkpoint, or CAM++, to GGUF.")
    parser.add_argument(
        "checkpoint", help="a Hugging Face folder, a hub id such as UsefulSensors/moonshine-tiny, or CAM++'s .pt file"
    )
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--f32", action="store_true", help="write F32, not the checkpoint's float type (CAM++: F16)")
    parser.add_argument("--progress", action="store_true", help="print lines of [stage, bytes done, bytes in all]")
    args = parser.parse_args()

    def reporter(stage: str) -> Progress | None:
        return (lambda done, total: print(json.dumps([stage, done, total]), flush=True)) if args.progress else None

    try:
        convert(open_checkpoint(args.checkpoint, reporter("download")), args.output, reporter("convert"), f32=args.f32)
    except (ConversionError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB)", file=sys.stderr)
