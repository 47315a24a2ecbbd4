"""The command's arguments."""

import argparse
import json
import os
from typing import Any

from .. import _native
from . import inputs


def parse() -> argparse.Namespace:
    description = "Transcribes many recordings with Ray Data, to Parquet. A second run does only what is missing."
    parser = argparse.ArgumentParser("transcribe-corpus", description=description)
    add = parser.add_argument
    add("input", help=f"a folder, a manifest ({', '.join(inputs.MANIFESTS)}) or a recording; a path or a URI")
    add("output", help="a folder for the Parquet files; a path or a URI")
    add("-m", "--model", default=_native.default_model(), help="as transcribe-cli takes it (default: %(default)s)")
    add(
        "--address",
        default=os.environ.get("RAY_ADDRESS"),
        help="that of a Ray cluster, or auto (default: RAY_ADDRESS, or a Ray for this run alone)",
    )
    add("-l", "--language", help="the language that is spoken, such as de or German")
    add("--diarize", action="store_true", help="label the speakers")
    add("--speaker-model", metavar="PATH", help="CAM++ in place of the download; implies --diarize")
    add(
        "--options",
        type=json_object,
        default={},
        metavar="JSON",
        help="others of Python's, such as '{\"translate\": true}'",
    )
    add("--retry-failed", action="store_true", help="do the files again whose rows are not complete")
    add("--cpus", type=positive, metavar="N", help="cores for each actor (default: what fits the nodes best)")
    add("--gpus", action="store_true", help="give each actor a GPU, which needs a build with CUDA")
    return parser.parse_args()


def json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise argparse.ArgumentTypeError("it must be a JSON object")
    return value


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return value
