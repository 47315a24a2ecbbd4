"""Paths and URIs, on the file systems of pyarrow and fsspec, which are those that Ray reads."""

import os
import re
from typing import Any

import fsspec
import pyarrow as pa
from pyarrow import fs

from ._errors import AudioError

_URI = re.compile(r"([a-zA-Z][\w+.-]+)://([^/]*)(.*)", re.DOTALL)
_PYARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "file")
READ_BYTES = 4 << 20
"""Each read of an object is a request."""


def is_uri(name: str) -> bool:
    return _URI.fullmatch(name) is not None


def without_local_scheme(name: str) -> str:
    return name.removeprefix("file://").removeprefix("local://")


def escape(path: str) -> str:
    """Parquet's text is UTF-8, so any other byte of a file's name is written as `\\xNN`."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def _unescape(path: str) -> str:
    return os.fsdecode(re.sub(rb"\\x([89a-f][0-9a-f])", lambda byte: bytes([int(byte[1], 16)]), os.fsencode(path)))


def split_options(name: str) -> tuple[str, str]:
    """A name from the command line as an absolute path or a URI, and pyarrow's options from after its `?`."""
    name = without_local_scheme(name)
    if not is_uri(name):
        return (os.path.realpath(name) if os.path.isdir(name) else os.path.abspath(name)), ""
    if name.startswith(("http://", "https://")):
        return name, ""
    uri, _, options = name.partition("?")
    return uri.rstrip("/"), options


class Storage:
    """Keeps one file system for each bucket."""

    def __init__(self, uri_options: str = "") -> None:
        self._query = uri_options and f"?{uri_options}"
        self._systems: dict[tuple[str, str], tuple[fs.FileSystem, str | None]] = {}

    def locate(self, name: str) -> tuple[fs.FileSystem, str]:
        """The part after the bucket is taken as it is: a key may hold `%`, `#` or `?`."""
        uri = _URI.fullmatch(name)
        if uri is None:
            return fs.LocalFileSystem(), name
        scheme, host, rest = uri.groups()
        if (scheme, host) not in self._systems:
            self._systems[scheme, host] = self._connect(scheme, host)
        system, root = self._systems[scheme, host]
        return system, name if root is None else root.rstrip("/") + rest

    def _connect(self, scheme: str, host: str) -> tuple[fs.FileSystem, str | None]:
        """With the path of the host's root, or None if the system takes whole URIs."""
        if scheme in _PYARROW_SCHEMES:
            system, root = fs.FileSystem.from_uri(f"{scheme}://{host}/{self._query}")
            return system, root
        try:
            return fs.PyFileSystem(fs.FSSpecHandler(fsspec.filesystem(scheme))), None
        except ImportError as error:
            raise ValueError(f"{scheme}:// needs another package: {error}") from error

    def open(self, name: str) -> pa.NativeFile:
        system, path = self.locate(name)
        return system.open_input_stream(path, compression=None, buffer_size=READ_BYTES)

    def open_audio(self, name: str) -> Any:
        """A path, or a stream that is read as it is transcribed."""
        if not is_uri(name):
            return name if os.path.exists(name) else _unescape(name)
        try:
            return self.open(name)
        # Each of fsspec's systems has errors of its own.
        except Exception as error:
            raise AudioError(f"{name}: {type(error).__name__}: {error}") from error
