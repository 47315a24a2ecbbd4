"""The course of a run."""

import argparse
import hashlib
import os
import signal
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import ray

from .._errors import Error, UnsupportedError
from .._model import Model, _anchored, model_file
from .._options import Options
from .._storage import Storage, split_options
from ..ray import checked_options
from . import cluster, inputs, plan
from .output import Output
from .progress import Progress, say

NAMED_ERRORS = 20
FINGERPRINTED_BYTES = 8 << 20


def run(args: argparse.Namespace) -> int:
    """0 if every input has a complete row, 2 for a mistake in the command, and otherwise 1."""
    try:
        return 0 if is_complete_after(args) else 1
    except KeyboardInterrupt:
        say("error: interrupted; the same command goes on from here")
    except (Error, OSError, ValueError, ray.exceptions.RayError) as error:
        # Ray's errors hold a worker's traceback, which ends with the cause.
        say(f"error: {str(error).strip().splitlines()[-1]}")
        return 2 if isinstance(error, UnsupportedError) else 1
    return 1


def options_of(args: argparse.Namespace) -> Options:
    named = {"language": args.language, "diarize": args.diarize or args.speaker_model is not None}
    options: Options = args.options | {name: value for name, value in named.items() if value}
    return options


def fingerprint(model: Path) -> str:
    """Of the file's size and its last weights: another machine may have the file under another name."""
    with model.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - FINGERPRINTED_BYTES))
        return f"{size}-{hashlib.sha256(file.read()).hexdigest()[:16]}"


def is_complete_after(args: argparse.Namespace) -> bool:
    source, source_options = split_options(args.input)
    target, target_options = split_options(args.output)
    recordings = inputs.gather(source, Storage(source_options))
    total = len(recordings)
    model = model_file(args.model, progress=True)
    identity = {"model": fingerprint(model), **options_of(args)}
    if args.speaker_model:
        identity["speaker_model"] = fingerprint(model_file(args.speaker_model, progress=True))
    with closing(Output(target, Storage(target_options), identity)) as output:
        failed = [
            path
            for path, is_complete in output.finished()
            if recordings.pop(path, None) is not None and not is_complete
        ]
        if args.retry_failed and failed:
            recordings |= dict.fromkeys(failed, 0)
            failed = []
        if len(recordings) < total:
            say(f"{total - len(recordings):,} of {total:,} files have their rows already")
        failures = len(failed) + (transcribe(args, model, recordings, source_options, output) if recordings else 0)
    if failures:
        say(f"error: {failures:,} of {total:,} files are not complete; see their rows, or give --retry-failed")
    return not failures


def transcribe(
    args: argparse.Namespace, model: Path, recordings: inputs.Recordings, uri_options: str, output: Output
) -> int:
    """Empties `recordings`, which takes much memory. Returns how many are not complete."""
    seconds = plan.estimate_seconds(recordings)
    paths = pa.array(list(recordings), pa.large_string())
    recordings.clear()

    speaker_model = args.speaker_model and _anchored(args.speaker_model)
    settings = {"model": _anchored(args.model), "speaker_model": speaker_model, "uri_options": uri_options}
    # A mistake is named here, before each actor would fail on it.
    options = checked_options(Model(model, speaker_model=speaker_model, backend="cpu"), options_of(args))
    cluster.connect(args.address)
    # Ray's own handler would end the process before the last rows are written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    actors = cluster.Actors.to_fit(model.stat().st_size, args.cpus, args.gpus)
    units = plan.pack(paths, seconds, actors.unit_seconds())
    say(f"actors: {actors.count}, each with {actors.cpus} CPUs, {actors.gpus} GPUs and {actors.memory >> 20} MB")

    progress = Progress(len(paths), seconds.sum())
    failures = 0
    for rows, estimate in cluster.transcribe(units, actors, {**settings, **options}):
        output.add(rows)
        for row in rows.select(["path", "error"]).drop_null().to_pylist():
            failures += 1
            if failures <= NAMED_ERRORS:
                say(f"error: {row['path']}: {row['error'].removeprefix(row['path'] + ': ')}")
        progress.advance(len(rows), pc.sum(rows["duration"], min_count=0).as_py(), estimate)
    say(f"new rows: {len(paths):,}")
    return failures
