"""Reading a flat dict of tensors that `torch.save` wrote, without torch and without running its pickle.

The pickle's opcodes are interpreted here. No name in it is imported, and nothing is called.
"""

import io
import pickletools
import zipfile
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from .checkpoint import Checkpoint, ConversionError, Settings, reason

LARGEST_INDEX = 4 << 20
STORAGES = {"torch FloatStorage": "F32", "torch LongStorage": "I64"}
REBUILD, HOOKS = "torch._utils _rebuild_tensor_v2", "collections OrderedDict"


@dataclass(frozen=True)
class Global:
    name: str


@dataclass(frozen=True)
class StoredTensor:
    key: str
    dtype: str
    shape: tuple[int, ...]


class TorchCheckpoint(Checkpoint):
    def __init__(self, file: Path | bytes, model_type: str) -> None:
        """Such a file has no settings, so the caller says which model it is to hold."""
        self.name = model_type
        self.folder = file.parent if isinstance(file, Path) else Path()
        self.config = Settings(model_type=model_type)
        self.config.file = f"the {model_type} network"
        self._label = file if isinstance(file, Path) else "the download"
        try:
            self._archive = zipfile.ZipFile(file if isinstance(file, Path) else io.BytesIO(file))
            [index] = (entry for entry in self._archive.infolist() if entry.filename.endswith("/data.pkl"))
            if index.file_size > LARGEST_INDEX:
                raise ValueError(f"its index is larger than {LARGEST_INDEX >> 20} MB")
            self._root = index.filename.removesuffix("/data.pkl")
            self._tensors = read_index(self._archive.read(index))
        except Exception as error:  # zipfile, and a malformed index, raise many kinds
            raise ConversionError(
                f"{self._label} is not the checkpoint of {model_type}, the only .pt file that is read: {reason(error)}"
            ) from error
        self.shapes = {name: tensor.shape for name, tensor in self._tensors.items()}
        self.dtypes = {name: tensor.dtype for name, tensor in self._tensors.items()}

    def tensor(self, name: str) -> np.ndarray:
        stored = self._tensors[name]
        try:
            entry = self._archive.getinfo(f"{self._root}/data/{stored.key}")
            if entry.file_size != 4 * prod(stored.shape):
                raise ValueError("its size does not fit its shape")
            return np.frombuffer(self._archive.read(entry), "<f4").reshape(stored.shape)
        except Exception as error:
            raise ConversionError(f"{name} in {self._label} is damaged: {reason(error)}") from error


def read_index(pickle: bytes) -> dict[str, StoredTensor]:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop_from(start: int) -> tuple[Any, ...]:
        items = tuple(stack[start:])
        del stack[start:]
        return items

    for opcode, argument, _ in pickletools.genops(pickle):
        match opcode.name:
            case "PROTO" | "STOP" | "BINPERSID":
                pass
            case "BINUNICODE" | "BININT" | "BININT1" | "BININT2":
                stack.append(argument)
            case "NEWFALSE":
                stack.append(False)
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_TUPLE":
                stack.append(())
            case "GLOBAL" if argument in (*STORAGES, REBUILD, HOOKS):
                stack.append(Global(argument))
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(pop_from(marks.pop()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(pop_from(-int(opcode.name[-1])))
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "REDUCE":
                stack.append(rebuilt(*pop_from(-2)))
            case "SETITEMS":
                items = pop_from(marks.pop())
                for name, tensor in zip(items[::2], items[1::2], strict=True):
                    if not isinstance(name, str) or not isinstance(tensor, StoredTensor):
                        raise ValueError("it holds more than a flat dict of tensors")
                    stack[-1][name] = tensor
            case _:
                raise ValueError(f"its pickle has {opcode.name} {str(argument or '')[:60]!r}, which is not allowed")
    [tensors] = stack
    if not isinstance(tensors, dict):
        raise ValueError("it holds no dict of tensors")
    return tensors


def rebuilt(function: Global, arguments: tuple[Any, ...]) -> StoredTensor | dict[str, StoredTensor]:
    """What the call would give."""
    match function.name, arguments:
        case name, () if name == HOOKS:
            return {}
        case name, (("storage", Global(storage), str(key), _, _), 0, tuple(shape), tuple(strides), False, _):
            is_shape = len(shape) <= 4 and all(type(size) is int for size in shape)
            if name == REBUILD and is_shape and strides == tuple(prod(shape[i + 1 :]) for i in range(len(shape))):
                return StoredTensor(key, STORAGES[storage], shape)
    raise ValueError("it holds something other than a dense tensor")
