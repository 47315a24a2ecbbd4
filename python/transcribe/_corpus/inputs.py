"""The recordings that INPUT names: those of a folder, those of a manifest, or itself."""

import csv
import functools
import io
import itertools
import json
import logging
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow.parquet as pq
from pyarrow import fs

from .. import _native
from .._storage import Storage, escape, is_uri, without_local_scheme

PATH_COLUMNS = ("path", "audio_filepath", "audio_path", "audio", "file", "file_name", "filename")
MANIFESTS = (".txt", ".lst", ".list", ".tsv", ".csv", ".jsonl", ".json", ".parquet")


class Size(int):
    """A file's bytes, where a listing gives them."""


Recordings = dict[str, float | Size]
"""Each path once, with its seconds or its size; 0 seconds if neither is known."""


def gather(name: str, storage: Storage) -> Recordings:
    system, path = storage.locate(name)
    kind = system.get_file_info(path).type
    if kind == fs.FileType.NotFound:
        raise ValueError(f"{name}: there is no such folder or file")
    if kind == fs.FileType.Directory and not is_uri(name):
        return dict.fromkeys(map(_canonical, _native.recordings_in(name)), 0)
    if kind == fs.FileType.Directory:
        recordings = dict(_objects(name, system, path))
    elif name.lower().endswith(MANIFESTS):
        try:
            recordings = dict(_anchored(_entries(name, storage), posixpath.dirname(name)))
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{name}: {error}") from error
    else:
        recordings = {name if is_uri(name) else _canonical(name): 0}
    if not recordings:
        raise ValueError(f"{name}: it names no recordings")
    return recordings


def _canonical(path: str) -> str:
    """One name for a local file, through whichever links to folders it is reached."""
    folder, name = os.path.split(path)
    return escape(os.path.join(_real_folder(folder), name))


_real_folder = functools.lru_cache(4096)(os.path.realpath)


def _objects(uri: str, system: fs.FileSystem, root: str) -> Iterator[tuple[str, float]]:
    others = []
    for file in system.get_file_info(fs.FileSelector(root, recursive=True)):
        relative = file.path.removeprefix(root.rstrip("/"))
        if not file.is_file or "/." in relative:
            continue
        if _native.may_be_recording(relative):
            yield uri + relative, Size(file.size)
        else:
            others.append(relative[1:])
    if others:
        notice = "%s: passing over %d files without a recording's extension, such as %s"
        logging.getLogger("transcribe").warning(notice, uri, len(others), ", ".join(others[:5]))


def _entries(name: str, storage: Storage) -> Iterator[tuple[str, float]]:
    """A manifest's paths as it has them, with any durations."""
    extension = posixpath.splitext(name)[1].lower()
    if extension == ".parquet":
        system, path = storage.locate(name)
        file = pq.ParquetFile(path, filesystem=system)
        columns = [name for name in file.schema_arrow.names if name in (*PATH_COLUMNS, "offset", "duration")]
        return _of_records(row for batch in file.iter_batches(columns=columns) for row in batch.to_pylist())
    with storage.open(name) as file:
        lines = _lines(_native.decode_text(file.read()))
    if extension in (".jsonl", ".json"):
        return _of_records(map(_record, lines))
    if extension in (".csv", ".tsv"):
        return _of_table(lines, extension)
    return ((line.strip().strip('"'), 0) for line in lines)


def _lines(text: str) -> Iterator[str]:
    """StringIO would take four bytes for each character."""
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    return (line for line in stream if line.strip())


def _record(line: str) -> Mapping[str, Any]:
    try:
        return dict(json.loads(line).items())
    except (ValueError, AttributeError):
        raise ValueError(f"each line must be a JSON object, unlike {line.strip()[:80]!r}") from None


def _of_table(lines: Iterator[str], extension: str) -> Iterator[tuple[str, float]]:
    """Without a heading that names the paths' column, that is the first."""
    first = next(lines, "")
    # A spreadsheet writes semicolons where the comma is the decimal sign.
    delimiter = "\t" if extension == ".tsv" else max(",;", key=first.count)
    quoting: Any = csv.QUOTE_NONE if extension == ".tsv" else csv.QUOTE_MINIMAL
    rows = (
        row for row in csv.reader(itertools.chain([first], lines), delimiter=delimiter, quoting=quoting) if any(row)
    )
    top = next(rows, [])
    names = [name.strip().lower() for name in top]
    if not set(names).isdisjoint(PATH_COLUMNS):
        return _of_records(dict(zip(names, row, strict=False)) for row in rows)
    if top and not _native.may_be_recording(top[0].strip()):
        raise ValueError(
            f"its first line has neither a path first, nor a heading with one of {', '.join(PATH_COLUMNS)}"
        )
    return _of_records({"path": row[0]} for row in itertools.chain([top], rows) if row)


def _of_records(records: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, float]]:
    for number, record in enumerate(records, 1):
        path = next((record[name] for name in PATH_COLUMNS if isinstance(record.get(name), str)), "").strip()
        if not path:
            raise ValueError(f"entry {number} has no path under any of {', '.join(PATH_COLUMNS)}")
        if _seconds(record.get("offset")):
            raise ValueError(f"entry {number} has an offset, but only whole files are transcribed")
        yield path, _seconds(record.get("duration"))


def _seconds(value: Any) -> float:
    """0 unless it is a positive number. A duration only helps to balance the work."""
    try:
        return seconds if 0 < (seconds := float(value)) < 1e9 else 0
    except (TypeError, ValueError):
        return 0


def _anchored(entries: Iterable[tuple[str, float]], folder: str) -> Iterator[tuple[str, float]]:
    """A relative path counts from the manifest's folder."""
    for name, seconds in entries:
        path = without_local_scheme(name)
        if is_uri(path):
            yield path, seconds
        elif is_uri(folder) and not os.path.isabs(path):
            scheme, _, rest = folder.partition("://")
            yield f"{scheme}://{posixpath.normpath(f'{rest}/{path}')}", seconds
        else:
            yield _canonical(os.path.join(folder, path)), seconds
