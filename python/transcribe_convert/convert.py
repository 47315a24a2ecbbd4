"""Checking a checkpoint against its family's table, and writing the GGUF file."""

import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

from gguf import GGMLQuantizationType, GGUFValueType, GGUFWriter, LlamaFileType

from . import campplus, moonshine, moonshine_streaming, moss, parakeet, whisper
from .checkpoint import Checkpoint, ConversionError
from .download import Progress
from .schema import Keys, Plan, Tensor

FAMILIES = {
    "moonshine": moonshine.plan,
    "moonshine_streaming": moonshine_streaming.plan,
    "whisper": whisper.plan,
    "moss_transcribe_diarize": moss.plan,
    "parakeet_tdt": parakeet.plan,
    "parakeet_rnnt": parakeet.plan,
    "parakeet_ctc": parakeet.plan,
    "campplus": campplus.plan,
}
FLOATS: dict[str, np.dtype] = {
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
}
FILE_TYPES = {"F32": LlamaFileType.ALL_F32, "F16": LlamaFileType.MOSTLY_F16, "BF16": LlamaFileType.MOSTLY_BF16}


def plan(checkpoint: Checkpoint) -> Plan:
    """The keys and tensors to write. Raises unless the checkpoint holds exactly those tensors."""
    family = checkpoint.config["model_type"]
    if family not in FAMILIES:
        raise ConversionError(f"the model type is {family!r}; supported are {', '.join(FAMILIES)}")
    planned = FAMILIES[family](checkpoint)
    wanted = {source: shape for tensor in planned.tensors for source, shape in tensor.sources.items()}
    found = {name: shape for name, shape in checkpoint.shapes.items() if name not in planned.unused}
    problems = [f"{name} is missing" for name in wanted if name not in found]
    for name, shape in found.items():
        if (original := planned.tied.get(name)) in found:
            if not np.array_equal(checkpoint.tensor(name), checkpoint.tensor(original)):
                problems.append(f"{name} differs from {original}, to which it must be tied")
        elif name not in wanted:
            problems.append(f"{name} is extra")
        elif shape != wanted[name]:
            problems.append(f"{name} has shape {list(shape)}, not {list(wanted[name])}")
        elif checkpoint.dtypes[name] not in FLOATS:
            problems.append(f"{name} is {checkpoint.dtypes[name]}, not one of {', '.join(FLOATS)}")
    if problems:
        raise ConversionError("\n  ".join([f"the tensors do not match {checkpoint.config.file}:", *problems]))
    return planned


def stored_type(tensor: Tensor, matrix_type: str) -> str:
    is_fixed = tensor.name.startswith(("enc.pos_emb", "dec.pos_emb", "frontend.")) or ".pos_bias_" in tensor.name
    if len(tensor.shape) < 2 or is_fixed:
        return "F32"
    # Convolutions may not be BF16.
    return "F16" if len(tensor.shape) > 2 and matrix_type == "BF16" else matrix_type


def convert(checkpoint: Checkpoint, output: Path, progress: Progress | None = None, *, f32: bool = False) -> None:
    """Writes `output` a tensor at a time. It appears only once it is whole."""
    planned = plan(checkpoint)
    largest = max(planned.tensors, key=lambda tensor: np.prod(tensor.shape))
    matrix_type = "F32" if f32 else planned.matrix_type or checkpoint.dtypes[largest.source]
    general = {
        "general.name": checkpoint.name,
        "general.file_type": int(FILE_TYPES[matrix_type]),
        "stt.variant": checkpoint.name.lower(),
    }
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".transcribe", dir=output.parent) as folder:
        draft = Path(folder) / output.name
        writer = GGUFWriter(draft, planned.architecture)
        add_keys(writer, general | planned.keys)
        total = written = 0
        for tensor in planned.tensors:
            name = stored_type(tensor, matrix_type)
            size = int(np.prod(tensor.shape)) * FLOATS[name].itemsize
            writer.add_tensor_info(tensor.name, tensor.shape or (1,), FLOATS[name], size, GGMLQuantizationType[name])
            total += size
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in planned.tensors:
            values = tensor.read(checkpoint).astype(FLOATS[stored_type(tensor, matrix_type)], copy=False)
            if not np.isfinite(values).all():
                raise ConversionError(f"{tensor.source or tensor.name} holds values that are not finite")
            writer.write_tensor_data(values)
            written += values.nbytes
            if progress:
                progress(written, total)
        writer.close()
        draft.replace(output)


def add_keys(writer: GGUFWriter, keys: Keys) -> None:
    for name, value in keys.items():
        if type(value) is int:
            writer.add_uint32(name, value)
        elif value != []:
            writer.add_key_value(name, value, GGUFValueType.get_type(value))
