"""Running the units on Ray Data."""

import logging
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data import ActorPoolStrategy, DataContext, TaskPoolStrategy

from .._errors import Error, ModelError
from ..ray import Transcriber, memory_needed
from .output import ROWS

USUAL_CPUS = 4
"""More threads share one copy of the weights, and finish a long file sooner; fewer fit more kinds of node."""
SECONDS_PER_CPU = 30
SECONDS_PER_GPU = 900
"""A unit has so much audio for each of its actor's cores, or for its GPU. It is what a crash can cost."""
SECONDS_PER_CLUSTER_CPU = 0.5
"""On a large cluster it has more, or the driver could not keep up."""
UNITS_PER_BLOCK = 200
CONNECT_SECONDS = 10


def connect(address: str | None) -> None:
    if address and (place := re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d+)", address)):
        # Ray would go on trying for a quarter of an hour.
        try:
            socket.create_connection((place[1], int(place[2])), CONNECT_SECONDS).close()
        except OSError as error:
            raise ConnectionError(f"no Ray cluster answers at {address}: {error}") from error
    local = {} if address else {"include_dashboard": False}
    ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)
    logging.getLogger("ray.data").setLevel(logging.ERROR)


@dataclass
class Actors:
    """What each is given, and how many the cluster has room for now."""

    cpus: int
    gpus: int
    memory: int
    count: int

    @classmethod
    def to_fit(cls, model_bytes: int, cpus: int | None, uses_gpus: bool) -> "Actors":
        """The size that keeps the most cores busy, unless `cpus` names one."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]

        def of_size(cpus: int) -> Actors:
            needs = {"CPU": cpus, "memory": memory_needed(model_bytes, cpus)} | ({"GPU": 1} if uses_gpus else {})
            count = sum(int(min(node.get(name, 0) // need for name, need in needs.items())) for node in nodes)
            return cls(cpus, int(uses_gpus), needs["memory"], count)

        def merit(actors: Actors) -> tuple[int, int]:
            return actors.count * (actors.gpus or actors.cpus), -abs(actors.cpus - USUAL_CPUS)

        most_cpus = int(max(node.get("CPU", 0) for node in nodes))
        # One thread is the last resort: each has its own copy of the weights, and a long file would get one core.
        sizes = [cpus] if cpus else range(2, most_cpus + 1)
        best = max(map(of_size, sizes), key=merit, default=of_size(1))
        if not best.count and not cpus:
            best = of_size(1)
        if not best.count:
            wanted = f"{best.cpus} CPUs, {best.gpus} GPUs and {best.memory >> 20} MB"
            raise ValueError(f"no node of the cluster has room for an actor with {wanted}")
        return best

    def unit_seconds(self) -> float:
        own = SECONDS_PER_GPU if self.gpus else SECONDS_PER_CPU * self.cpus
        return max(own, SECONDS_PER_CLUSTER_CPU * self.cpus * self.count)


class UnitTranscriber:
    """A unit's rows travel as one value, so that Ray neither holds them back nor divides them."""

    def __init__(self, **settings: Any) -> None:
        self._failure = None
        try:
            self._transcriber = Transcriber(**settings)
        except Error as error:
            # Ray would answer an exception with pages of tracebacks.
            self._failure = f"on the node {ray.util.get_node_ip_address()}: {error}"

    def __call__(self, unit: pa.Table) -> pa.Table:
        if self._failure:
            return pa.table({"failure": [self._failure]})
        paths = unit["paths"][0].values.cast(pa.string())
        rows = self._transcriber(pa.table({"path": paths})).combine_chunks().to_batches()[0]
        return pa.table({"rows": [rows.serialize().to_pybytes()], "seconds": unit["seconds"]})


def transcribe(units: pa.Table, actors: Actors, settings: dict[str, Any]) -> Iterator[tuple[pa.Table, float]]:
    """Each unit's rows as soon as they are done, with the seconds that it was estimated to have."""
    context = DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # Ray makes a task of each block. With this, the first step leaves each unit in a block of its own.
    context.target_max_block_size = 1
    # Two at once, so that the cores stay busy while one ends; and no more, which another actor could take.
    pool = ActorPoolStrategy(
        min_size=1,
        initial_size=min(actors.count, len(units)),
        max_tasks_in_flight_per_actor=2,
        max_concurrent_calls_per_actor=2,
        enable_true_multi_threading=True,
    )
    blocks = [
        units.take(np.arange(start, min(len(units), start + UNITS_PER_BLOCK)))
        for start in range(0, len(units), UNITS_PER_BLOCK)
    ]
    dataset = ray.data.from_arrow(blocks)
    dataset = dataset.map_batches(_same, batch_format="pyarrow", num_cpus=0, compute=TaskPoolStrategy(size=1))
    dataset = dataset.map_batches(
        UnitTranscriber,
        fn_constructor_kwargs=settings,
        compute=pool,
        batch_size=1,
        batch_format="pyarrow",
        num_cpus=actors.cpus,
        num_gpus=actors.gpus,
        memory=actors.memory,
    )
    for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for unit in batch.to_pylist():
            if failure := unit.get("failure"):
                raise ModelError(failure)
            yield pa.table(pa.ipc.read_record_batch(pa.py_buffer(unit["rows"]), ROWS)), unit["seconds"]


def _same(units: pa.Table) -> pa.Table:
    return units
