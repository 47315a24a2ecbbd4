"""CAM++'s tensors, with each batch norm folded into the convolution before it, or else into a gain and a bias."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .checkpoint import Checkpoint
from .schema import Plan, Scope, Shapes, Tensor

CHANNELS, BINS, BOTTLENECK, GROWTH, DIMENSIONS = 32, 10, 128, 32, 192
BLOCKS = ((12, 1), (24, 2), (16, 2))
"""The layers and the dilation of each dense block."""
EPS = 1e-5

Layout = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class BatchNorm:
    source: str
    channels: int
    is_affine: bool = True

    @property
    def shapes(self) -> Shapes:
        names = ["running_mean", "running_var", *(["weight", "bias"] if self.is_affine else [])]
        return {f"{self.source}.{name}": (self.channels,) for name in names}

    def tensor(self, name: str, change: Callable[..., np.ndarray]) -> Tensor:
        return Tensor(name, "", (self.channels,), change=change, made_from=self.shapes)


def gain(_mean: np.ndarray, variance: np.ndarray, weight: np.ndarray | float = 1, _bias: object = 0) -> np.ndarray:
    return np.asarray(weight / np.sqrt(variance.astype(np.float64) + EPS))


def shift(
    mean: np.ndarray, variance: np.ndarray, weight: np.ndarray | float = 1, bias: np.ndarray | float = 0
) -> np.ndarray:
    return np.asarray(bias - gain(mean, variance, weight) * mean)


def as_matrix(weight: np.ndarray) -> np.ndarray:
    return weight[..., 0]


def by_bin(weight: np.ndarray) -> np.ndarray:
    """Our images have each bin's channels side by side; torch has each channel's bins."""
    outputs, taps = len(weight), weight.shape[-1]
    channels = min(weight.shape[1], CHANNELS)
    return weight.reshape(outputs, channels, -1, taps).swapaxes(1, 2).reshape(outputs, -1, taps)


def dilated(weight: np.ndarray, dilation: int) -> np.ndarray:
    """The same kernel with zeros between its taps."""
    spread = np.zeros((*weight.shape[:2], 2 * dilation + 1), weight.dtype)
    spread[..., ::dilation] = weight
    return spread


def weight(name: str, source: str, shape: tuple[int, ...], layout: Layout, norm: BatchNorm | None = None) -> Tensor:
    def change(values: np.ndarray, *statistics: np.ndarray) -> np.ndarray:
        return layout((values.T * gain(*statistics)).T if statistics else values)

    sources = {f"{source}.weight": shape} | (norm.shapes if norm else {})
    return Tensor(f"{name}.weight", "", layout(np.zeros(shape)).shape, change=change, made_from=sources)


def folded(name: str, source: str, shape: tuple[int, ...], layout: Layout, norm: BatchNorm) -> Iterator[Tensor]:
    yield weight(name, source, shape, layout, norm)
    yield norm.tensor(f"{name}.bias", shift)


def input_norm(name: str, norm: BatchNorm) -> Iterator[Tensor]:
    yield norm.tensor(f"{name}.norm.weight", gain)
    yield norm.tensor(f"{name}.norm.bias", shift)


def head_tensors() -> Iterator[Tensor]:
    def conv(scope: Scope, norm: str, inputs: int = CHANNELS, size: int = 3) -> Iterator[Tensor]:
        return folded(scope.name, scope.source, (CHANNELS, inputs, size, size), by_bin, BatchNorm(norm, CHANNELS))

    head = Scope("spk.head", "head")
    yield from conv(head.at("conv1"), "head.bn1", inputs=1)
    for i in range(4):
        block = head.at(f"blocks.{i}", f"layer{i // 2 + 1}.{i % 2}")
        yield from conv(block.at("conv1"), f"{block.source}.bn1")
        yield from conv(block.at("conv2"), f"{block.source}.bn2")
        if i % 2 == 0:
            yield from conv(block.at("shortcut", "shortcut.0"), f"{block.source}.shortcut.1", size=1)
    yield from conv(head.at("conv2"), "head.bn2")


def layer_tensors(name: str, source: str, inputs: int, dilation: int) -> Iterator[Tensor]:
    yield from input_norm(name, BatchNorm(f"{source}.nonlinear1.batchnorm", inputs))
    norm = BatchNorm(f"{source}.nonlinear2.batchnorm", BOTTLENECK)
    yield from folded(f"{name}.bottleneck", f"{source}.linear1", (BOTTLENECK, inputs, 1), as_matrix, norm)
    local = f"{source}.cam_layer.linear_local"
    yield weight(f"{name}.local", local, (GROWTH, BOTTLENECK, 3), partial(dilated, dilation=dilation))
    for i, shape in enumerate([(BOTTLENECK // 2, BOTTLENECK, 1), (GROWTH, BOTTLENECK // 2, 1)], 1):
        mask = Scope(f"{name}.mask{i}", f"{source}.cam_layer.linear{i}")
        yield weight(mask.name, mask.source, shape, as_matrix)
        yield mask.at("bias").tensor(shape[0])


def body_tensors() -> Iterator[Tensor]:
    norm = BatchNorm("xvector.tdnn.nonlinear.batchnorm", BOTTLENECK)
    yield from folded("spk.tdnn", "xvector.tdnn.linear", (BOTTLENECK, CHANNELS * BINS, 5), by_bin, norm)
    width = BOTTLENECK
    for i, (layers, dilation) in enumerate(BLOCKS):
        block, transit = f"spk.blocks.{i}", f"xvector.transit{i + 1}"
        for j in range(layers):
            yield from layer_tensors(f"{block}.layers.{j}", f"xvector.block{i + 1}.tdnnd{j + 1}", width, dilation)
            width += GROWTH
        yield from input_norm(block, BatchNorm(f"{transit}.nonlinear.batchnorm", width))
        shape, width = (width // 2, width, 1), width // 2
        if i + 1 < len(BLOCKS):
            yield weight(f"{block}.transition", f"{transit}.linear", shape, as_matrix)
        else:
            norm = BatchNorm("xvector.out_nonlinear.batchnorm", width)
            yield from folded(f"{block}.transition", f"{transit}.linear", shape, as_matrix, norm)
    norm = BatchNorm("xvector.dense.nonlinear.batchnorm", DIMENSIONS, is_affine=False)
    yield from folded("spk.dense", "xvector.dense.linear", (DIMENSIONS, 2 * width, 1), as_matrix, norm)


def plan(checkpoint: Checkpoint) -> Plan:
    counters = {name for name in checkpoint.shapes if name.endswith(".num_batches_tracked")}
    tensors = [*head_tensors(), *body_tensors()]
    # An F32 file is multiplied as floats, which takes much longer.
    return Plan("campplus", {"general.license": "apache-2.0"}, tensors, unused=counters, matrix_type="F16")
