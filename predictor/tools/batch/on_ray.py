"""The same job on Ray Data. Its rows are chunks: actors read the data and write the results themselves."""

import functools
import logging
import os
import pickle
import socket
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import numpy as np

from ....proto.base.errors import DeviceError, InputError, RecaffeError
from ....proto.base.extras import needing_extra
from ... import extend
from ...config import PredictorConfig
from .names import RECORD
from .parts import Part
from .rows import Chunk
from .scorer import ScoredChunk, Scorer, Scoring

_CONNECT_SECONDS = 10
_RESTARTS = 9
"""Left to itself, Ray would repeat for ever a chunk that kills its worker, as by needing too much memory.

A limit on a chunk's repeats would not do: Ray uses those up on a lost node, before it finds that one dead.
"""


class _Actor:
    def __init__(self, job: Any, extensions: Sequence[Path]) -> None:
        self._job, self._extensions = job, extensions

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, list[bytes]]:
        return {"result": [pickle.dumps(self._result(*pickle.loads(task))) for task in batch["item"]]}

    def _result(self, part: Part, chunk: Chunk) -> ScoredChunk | RecaffeError:
        try:
            _require_shared([part.folder / RECORD, *self._extensions, *(file.path for file in chunk.files[:1])])
            scorer, scoring = self._loaded
            return scorer.write_part(part, chunk, scoring)
        except RecaffeError as error:  # raised here, it would reach the user inside Ray's tracebacks
            return error

    @functools.cached_property
    def _loaded(self) -> tuple[Scorer, Scoring]:
        import ray

        for file in self._extensions:
            extend.load_extension(file)
        config, scoring = ray.get(self._job)
        threads = int(ray.get_runtime_context().get_assigned_resources()["CPU"])  # type: ignore[no-untyped-call]
        return Scorer(replace(config, threads=threads)), scoring


def _require_shared(paths: Sequence[Path]) -> None:
    import ray

    if unseen := [path for path in paths if not path.exists()]:
        node = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        fact = f"the Ray node {node} does not see {unseen[0]}"
        raise InputError(fact, "All nodes must have the data, the output and any extension under the same paths.")


def write_parts(
    address: str, config: PredictorConfig, scoring: Scoring, work: Mapping[Part, Chunk]
) -> Generator[ScoredChunk, None, None]:
    """Each actor gets `config.threads` CPUs, by default one. Ray replaces one that dies and repeats its chunk."""
    with connected(address) as ray:
        threads = config.threads or 1
        cpus = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        if not (actors := sum(count // threads for count in cpus)):
            fact = f"each actor needs {threads} CPUs, and the Ray cluster's largest node has {max(cpus)}"
            raise DeviceError(fact, "Use fewer threads.")
        tasks = ray.data.from_items([pickle.dumps(task) for task in work.items()], override_num_blocks=len(work))
        tasks.context.enable_progress_bars = False
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`ray_remote_args`")  # Ray has no other way to limit restarts
            results = tasks.map_batches(
                _Actor,
                fn_constructor_args=(ray.put((config, scoring)), extend.loaded_files),
                batch_size=1,
                compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(actors, len(work))),
                num_cpus=threads,
                max_restarts=_RESTARTS,
            )
        try:
            for row in results.iter_rows():
                if isinstance(result := pickle.loads(row["result"]), RecaffeError):
                    raise result
                yield result
        except ray.exceptions.RayError as error:
            raise DeviceError(f"Ray has given up: {error}".strip(), "Run the same job again to resume it.") from None


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """The module `ray`. A connection that the program already has is used, and left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with needing_extra("ray", "running on Ray"):
        import ray.data
    if ray.is_initialized():
        yield ray
        return
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # it logs each error that it raises, with a traceback
    try:
        with _on_loopback() if address == "local" else _joined(address):
            yield ray
    finally:
        ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray
    from ray._private.services import canonicalize_bootstrap_address

    if not address.strip() or "://" in address:  # given none, Ray would start a cluster that listens everywhere
        raise InputError(f"a Ray cluster's address is HOST:PORT or auto, not {address!r}.")
    try:
        if (found := canonicalize_bootstrap_address(address)) is None:
            raise ValueError("none is running")
        head = urlsplit(f"//{found}")
        # Where nothing answers, Ray itself keeps trying for many minutes.
        socket.create_connection((head.hostname, head.port or 0), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.WARNING)
    except (OSError, ValueError) as error:
        raise DeviceError(f"there is no Ray cluster at {address}: {error}") from None
    yield


@contextmanager
def _on_loopback() -> Iterator[None]:
    """A cluster of this machine alone, which speaks to no other address.

    Ray has no options for two parts of that. Outside its single-machine mode, it swaps 127.0.0.1 for the address that
    routes to a public DNS server. And its API server, which we do not need, asks the clouds' metadata services where
    it is, even with the dashboard and usage statistics off.
    """
    import ray

    with (
        mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # describing one takes the metadata service too
            logging_level=logging.WARNING,
            _node_ip_address="127.0.0.1",
        )
        yield
