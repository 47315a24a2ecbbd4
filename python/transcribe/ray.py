"""Transcribing with Ray Data. It needs the extra `ray`.

>>> from transcribe.ray import Transcriber
>>> actors = ray.data.ActorPoolStrategy(size=1)
>>> dataset.map_batches(Transcriber, fn_constructor_args=["whisper-small"], compute=actors, num_cpus=1, batch_size=64)

The actors must leave a core free, or Ray's readers and writers never run.
"""

import os
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import ray
from ray.data.block import BlockAccessor

from ._audio import as_frames
from ._errors import AudioError, Error, OutOfMemoryError, UnsupportedError
from ._model import Model, model_file
from ._options import Options, to_json
from ._rows import SCHEMA, row_of
from ._storage import Storage

__all__ = ["SCHEMA", "Transcriber"]

AUDIO_COLUMNS = ("audio", "bytes", "amplitude", "path")
"""The first that a batch has is transcribed. Ray's own readers give the last three."""
THREAD_BYTES = 150 << 20


def memory_needed(file_bytes: int, threads: int) -> int:
    """What an actor takes at its peak: the weights, Python with Ray, and each thread's chunks."""
    return int(1.25 * file_bytes) + (350 << 20) + threads * THREAD_BYTES


class Transcriber:
    """For `Dataset.map_batches`: loads one model for each actor, and adds the columns of `SCHEMA` to each batch.

    A recording that fails is a row with its `error`. The audio's own column is dropped unless it has paths, and a
    column that has the name of a new one becomes `input_NAME`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        column: str | None = None,
        sample_rate: int | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
        uri_options: str = "",
        **options: Unpack[Options],
    ) -> None:
        """Uses the actor's `num_cpus`, as far as its `memory` has room; or its GPU, if it has `num_gpus`.

        Args:
            model: As for `Model`. A file has to be on every node; a name is downloaded once by each.
            column: That of paths, URIs, files' bytes or arrays. By default, the first of `AUDIO_COLUMNS`.
            sample_rate: That of arrays, unless the batch has a column `sample_rate`.
            uri_options: pyarrow's options for each URI, such as `endpoint_override=http://storage:9000`.
            options: See `Options`. Words are timed unless the model cannot, or `timestamps` says otherwise.
        """
        self._column = column
        self._sample_rate = sample_rate
        self._storage = Storage(uri_options)
        self._model = _load(model, speaker_model)
        self._options = checked_options(self._model, options)

    def __call__(self, batch: Any) -> pa.Table:
        accessor = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch))
        table = accessor.to_arrow()
        column = self._column or next((name for name in AUDIO_COLUMNS if name in table.column_names), None)
        if column not in table.column_names:
            wanted = self._column or " or ".join(AUDIO_COLUMNS)
            raise ValueError(f"the batch has no column {wanted}, only {', '.join(table.column_names)}")
        audio = accessor.to_numpy(column)
        rates = table["sample_rate"].to_pylist() if "sample_rate" in table.column_names else [None] * len(table)
        sources = map(self._open, audio, rates)
        outcomes = self._model.transcribe_all(sources, return_exceptions=True, **self._options)
        results = pa.Table.from_pylist([row_of(outcome) for outcome in outcomes], SCHEMA)

        if not all(isinstance(value, str | float | None) for value in audio):
            table = table.drop_columns(column)
        names = [_unused(name, table.column_names) if name in SCHEMA.names else name for name in table.column_names]
        return pa.table([*table.columns, *results.columns], names + SCHEMA.names)

    def _open(self, audio: Any, rate: int | None) -> Any:
        """What `Model` takes, or why there is none."""
        try:
            return self._source(audio, rate)
        except Error as error:
            return error
        except (TypeError, ValueError) as error:
            return AudioError(str(error))

    def _source(self, audio: Any, rate: int | None) -> Any:
        if isinstance(audio, Mapping):
            # As Hugging Face's datasets store it.
            rate = audio.get("sampling_rate", rate)
            audio = next((audio[key] for key in ("array", "bytes", "path") if audio.get(key) is not None), None)
        # pandas writes a missing value as NaN.
        if audio is None or isinstance(audio, float):
            raise AudioError("the row has no audio")
        if isinstance(audio, str):
            return self._storage.open_audio(audio)
        if isinstance(audio, bytes):
            return audio
        if not (rate := rate or self._sample_rate):
            raise AudioError("an array needs its sample_rate")
        # Arrow's lists of lists come as an array of arrays.
        return as_frames(np.stack(audio) if np.asarray(audio).dtype == object else audio), rate


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"input_{name}", taken) if name in taken else name


def checked_options(model: Model, options: Options) -> Options:
    """With word times, if the model has them. Raises if it cannot honour the rest."""
    session = model._session_for(options)
    timed: Options = {"timestamps": "word", **options}
    try:
        session.check(to_json(timed))
    except UnsupportedError:
        return options
    return timed


def _load(name: str | os.PathLike[str] | None, speaker_model: str | os.PathLike[str] | None) -> Model:
    is_actor = ray.is_initialized() and ray.get_runtime_context().get_actor_id()
    given = ray.get_runtime_context().get_assigned_resources() if is_actor else {}
    if given.get("GPU"):
        return Model(name, speaker_model=speaker_model, backend="cuda")
    threads = max(1, int(given.get("CPU", 1))) if is_actor else 0
    if memory := given.get("memory"):
        least = memory_needed(model_file(name).stat().st_size, 1)
        if memory < least:
            raise OutOfMemoryError(f"an actor with this model needs a memory of {least >> 20} MB or more")
        threads = min(threads, 1 + int(memory - least) // THREAD_BYTES)
    # A GPU that Ray has not given to this actor is another's.
    return Model(name, speaker_model=speaker_model, threads=threads, backend="cpu")
