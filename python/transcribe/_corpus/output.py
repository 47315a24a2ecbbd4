"""The output folder. At any moment it is whole Parquet, with at most one row for each path.

New rows are added to the latest part by replacing that file in one step, so they are safe at once and yet the parts
are few. Readers of Parquet pass over the files whose names start with `_` or `.`.
"""

import json
import os
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from fnmatch import fnmatch
from queue import SimpleQueue
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from .._rows import SCHEMA
from .._storage import Storage

ROWS = SCHEMA.insert(0, pa.field("path", pa.string()))
SETTINGS = "_settings.json"
OWNER = "_running"
"""It names the run that may write. A later run takes it over, since a killed one cannot give it up."""
TAKEOVER_SECONDS = 3
"""An earlier run that is still alive gets this long to end a write that it has begun."""
PART_BYTES = 16 << 20
"""In memory; about a quarter of it in the file."""
READERS = 16
ATOMIC_SYSTEMS = ("s3", "gcs", "abfs")
"""Where an object appears only once it is whole."""


class Output:
    def __init__(self, name: str, storage: Storage, settings: dict[str, Any]) -> None:
        """Takes the folder over, unless it was made with other settings or for something else."""
        self._name = name
        self._system, self._folder = storage.locate(name)
        self._id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"
        self._pending: SimpleQueue[pa.Table] = SimpleQueue()
        self._writer = ThreadPoolExecutor(1)
        self._writes: list[Future[None]] = []
        self._part = ROWS.empty_table()
        self._part_number = 0
        self._parts_of_failed: dict[str, str] = {}
        self._settings = settings

        self._system.create_dir(self._folder)
        self._check_settings()
        was_owned = self._read(OWNER) is not None
        self._write(OWNER, self._id.encode())
        if was_owned:
            time.sleep(TAKEOVER_SECONDS)

    def _check_settings(self) -> None:
        if not self._files():
            return
        stored = self._read(SETTINGS)
        if stored is None:
            raise ValueError(f"{self._name}: the folder has other files; name an empty one")
        earlier = json.loads(stored)
        for name in sorted(earlier.keys() | self._settings.keys()):
            if earlier.get(name) != self._settings.get(name):
                change = f"{name} {json.dumps(earlier.get(name))}, not {json.dumps(self._settings.get(name))}"
                raise ValueError(f"{self._name}: its rows were made with {change}; give the same, or another folder")

    def _files(self) -> list[str]:
        listed = self._system.get_file_info(fs.FileSelector(self._folder))
        return sorted(file.base_name for file in listed if not file.base_name.startswith(("_", ".")))

    def _parts(self, columns: list[str]) -> Iterator[tuple[str, pa.Table]]:
        def read(name: str) -> tuple[str, pa.Table]:
            return name, self._read_part(name, columns)

        with ThreadPoolExecutor(READERS) as pool:
            yield from pool.map(read, (name for name in self._files() if fnmatch(name, "part-*.parquet")))

    def _read_part(self, name: str, columns: list[str] | None = None) -> pa.Table:
        try:
            with pq.ParquetFile(f"{self._folder}/{name}", filesystem=self._system) as file:
                return file.read(columns)
        except pa.ArrowInvalid as error:
            raise ValueError(f"{self._name}/{name} is damaged; delete it to have its rows made again") from error

    def finished(self) -> Iterator[tuple[str, bool]]:
        """The path of each row, and whether that is complete. One that is not can then be added again."""
        for name, rows in self._parts(["path", "complete"]):
            for path, is_complete in zip(rows["path"].to_pylist(), rows["complete"].to_pylist(), strict=True):
                if not is_complete:
                    self._parts_of_failed[path] = name
                yield path, is_complete

    def _remove_earlier(self, new: pa.Table) -> None:
        """This comes before the new rows are written, so that a crash in between leaves no path twice."""
        paths = new["path"].to_pylist()
        for name in {self._parts_of_failed.pop(path) for path in paths if path in self._parts_of_failed}:
            rows = self._read_part(name)
            self._write_part(name, rows.filter(~pc.field("path").isin(paths)))

    def add(self, rows: pa.Table) -> None:
        """Has them written on another thread, with any that come meanwhile. Raises if an earlier write has failed."""
        while self._writes and self._writes[0].done():
            self._writes.pop(0).result()
        self._pending.put(rows)
        self._writes.append(self._writer.submit(self._flush))

    def _flush(self) -> None:
        new = [self._pending.get() for _ in range(self._pending.qsize())]
        if not new:
            return
        if self._part_number == 0 and not len(self._part):
            self._check_owner()
            self._write(SETTINGS, json.dumps(self._settings).encode())
        self._remove_earlier(pa.concat_tables(new))
        self._part = pa.concat_tables([self._part, *new]).combine_chunks()
        self._write_part(f"part-{self._id}-{self._part_number:05}.parquet", self._part)
        if self._part.nbytes >= PART_BYTES:
            self._part = ROWS.empty_table()
            self._part_number += 1

    def close(self) -> None:
        """Waits for the writes."""
        self._writer.shutdown()
        for write in self._writes:
            write.result()
        if self._read(OWNER) == self._id.encode():
            self._system.delete_file(f"{self._folder}/{OWNER}")

    def _check_owner(self) -> None:
        if self._read(OWNER) != self._id.encode():
            raise ValueError(f"{self._name}: another run has taken this folder over")

    def _write_part(self, name: str, rows: pa.Table) -> None:
        pq.write_table(rows, encoded := pa.BufferOutputStream(), compression="zstd")
        self._check_owner()
        self._write(name, encoded.getvalue())

    def _read(self, name: str) -> bytes | None:
        try:
            with self._system.open_input_stream(f"{self._folder}/{name}") as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def _write(self, name: str, data: bytes) -> None:
        path = f"{self._folder}/{name}"
        draft = path if self._system.type_name in ATOMIC_SYSTEMS else f"{self._folder}/.draft-{self._id}"
        with self._system.open_output_stream(draft) as file:
            file.write(data)
            if isinstance(self._system, fs.LocalFileSystem):
                # Otherwise a power cut could leave the new name on an empty file.
                with open(draft, "r+b") as same:
                    os.fsync(same.fileno())
        if draft != path:
            self._system.move(draft, path)
