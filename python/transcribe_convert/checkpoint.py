"""Reading a checkpoint folder: its JSON files, and its tensors one at a time."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches numpy the BF16 type)
import numpy as np
from safetensors import SafetensorError, safe_open

from .download import Progress, download


class ConversionError(Exception):
    """A problem with the checkpoint, in words for the user."""


class Settings(dict[str, Any]):
    """A JSON object whose missing keys are reported by name."""

    file = "a settings file"

    def __missing__(self, key: str) -> Any:
        raise ConversionError(f"{self.file} lacks {key!r}")


class Checkpoint:
    def __init__(self, source: str, progress: Progress | None = None) -> None:
        """Opens a folder, or downloads a hub id such as `UsefulSensors/moonshine-tiny`."""
        self.folder = Path(source) if Path(source).is_dir() else fetch(source, progress)
        self.name = Path(source).resolve().name if Path(source).is_dir() else source.split("/")[-1]
        self.config = self.settings("config.json")
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.dtypes: dict[str, str] = {}
        self._files: dict[str, Path] = {}
        for path in self._weight_files():
            try:
                with safe_open(path, "numpy") as file:
                    for name in file.keys():  # noqa: SIM118  (it is no dict)
                        tensor = file.get_slice(name)
                        self.shapes[name] = tuple(tensor.get_shape())
                        self.dtypes[name] = tensor.get_dtype()
                        self._files[name] = path
            except (SafetensorError, OSError) as error:
                raise ConversionError(f"{path} is unreadable or cut short: {error}") from error

    def settings(self, name: str, *, optional: bool = False) -> Settings:
        def labelled(pairs: dict[str, Any]) -> Settings:
            settings = Settings(pairs)
            settings.file = name
            return settings

        path = self.folder / name
        if optional and not path.exists():
            return labelled({})
        try:
            settings = json.loads(path.read_bytes(), object_hook=labelled)
        except (OSError, ValueError) as error:
            raise ConversionError(f"cannot read {path}: {error}") from error
        if not isinstance(settings, Settings):
            raise ConversionError(f"{path} does not hold a JSON object")
        return settings

    def tensor(self, name: str) -> np.ndarray:
        # Opened anew each time, so that the pages of earlier tensors are let go.
        with safe_open(self._files[name], "numpy") as file:
            return np.asarray(file.get_tensor(name))

    def _weight_files(self) -> list[Path]:
        index = self.settings("model.safetensors.index.json", optional=True)
        names = sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]
        if not index and not (self.folder / names[0]).exists():
            raise ConversionError(
                f"{self.name} has no model.safetensors. A pytorch_model.bin is not read, since it can run code, "
                "and nor is a CTranslate2 model.bin; transformers' save_pretrained writes the right file"
            )
        return [self.folder / name for name in names]


def fetch(repository: str, progress: Progress | None) -> Path:
    try:
        return download(repository, progress)
    except Exception as error:  # the client's errors share no base class
        raise ConversionError(f"{repository} is no folder, and the hub did not give it: {reason(error)}") from error


def reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
