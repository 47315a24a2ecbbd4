"""What a family's module returns: the keys of its GGUF file, and a table of its tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .checkpoint import Checkpoint, ConversionError, Settings

Keys = dict[str, Any]
"""An int is written as u32, a float as f32 and a list of ints as i32, as the schema wants."""
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Tensor:
    name: str
    source: str
    """Its name in the checkpoint."""
    shape: tuple[int, ...]
    values: np.ndarray | None = None
    """For a table that is computed, and has no source."""
    change: Callable[..., np.ndarray] = np.asarray
    """It gets the values of each of the `sources`."""
    made_from: Shapes | None = None
    """For one that has several sources, or another shape than its source."""

    @property
    def sources(self) -> Shapes:
        return self.made_from or ({self.source: self.shape} if self.source else {})

    def read(self, checkpoint: Checkpoint) -> np.ndarray:
        return self.change(*map(checkpoint.tensor, self.sources)) if self.values is None else self.values


@dataclass
class Plan:
    architecture: str
    keys: Keys
    tensors: list[Tensor]
    tied: dict[str, str] = field(default_factory=dict)
    """Tensors that a checkpoint may hold as copies of others."""
    unused: set[str] = field(default_factory=set)
    """Tensors that only training needs."""
    matrix_type: str | None = None
    """The float type to write, if not the checkpoint's own."""


@dataclass(frozen=True)
class Scope:
    """A name prefix in the GGUF file, and its counterpart in the checkpoint."""

    name: str
    source: str

    def at(self, name: str, source: str | None = None) -> "Scope":
        return Scope(f"{self.name}.{name}", f"{self.source}.{source or name}")

    def blocks(self, count: int) -> Iterator["Scope"]:
        return (self.at(f"blocks.{i}", f"layers.{i}") for i in range(count))

    def tensor(self, *shape: int) -> Tensor:
        return Tensor(self.name, self.source, shape)

    def layer(self, *shape: int, bias: bool = False) -> Iterator[Tensor]:
        """A weight of this shape, and perhaps a bias for its first axis."""
        yield Tensor(f"{self.name}.weight", f"{self.source}.weight", shape)
        if bias:
            yield Tensor(f"{self.name}.bias", f"{self.source}.bias", shape[:1])

    def attention(self, width: int, queries: int, keys: int, *, out: str, bias: bool = False) -> Iterator[Tensor]:
        yield from self.at("q", "q_proj").layer(queries, width, bias=bias)
        yield from self.at("k", "k_proj").layer(keys, width)
        yield from self.at("v", "v_proj").layer(keys, width, bias=bias)
        yield from self.at("out", out).layer(width, queries, bias=bias)


def prefixed(prefix: str, keys: Keys) -> Keys:
    return {f"{prefix}.{name}": value for name, value in keys.items()}


def require(settings: Settings, **supported: Any) -> None:
    """Refuses a checkpoint that sets one of these to anything else."""
    for name, value in supported.items():
        if settings.get(name, value) != value:
            raise ConversionError(f"{settings.file} sets {name} to {settings[name]!r}; only {value!r} is supported")
