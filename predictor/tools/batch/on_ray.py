"""The same job on Ray Data. Its rows are chunks: actors read the data and write the results themselves."""

import logging
import os
import pickle
import socket
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import numpy as np

from ....proto.base.errors import DeviceError, InputError, RecaffeError, UnsupportedError
from ... import extend
from ...config import PredictorConfig
from .output import RECORD_FILE
from .parts import Part
from .rows import Chunk
from .scorer import ScoredChunk, Scorer, Scoring

_CONNECT_SECONDS = 10


class _Actor:
    def __init__(self, job: Any, extensions: Sequence[Path]) -> None:
        import ray

        self._refusal = _unseen(extensions)
        if self._refusal:
            return
        for file in extensions:
            extend.load_extension(file)
        config, self._scoring = ray.get(job)
        threads = int(ray.get_runtime_context().get_assigned_resources()["CPU"])  # type: ignore[no-untyped-call]
        self._scorer = Scorer(replace(config, threads=threads))

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, list[bytes]]:
        return {"result": [pickle.dumps(self._result(*pickle.loads(task))) for task in batch["item"]]}

    def _result(self, part: Part, chunk: Chunk) -> ScoredChunk | RecaffeError:
        if unseen := self._refusal or _unseen([part.folder / RECORD_FILE, *(file.path for file in chunk.files[:1])]):
            return unseen
        try:
            return self._scorer.write_part(part, chunk, self._scoring)
        except RecaffeError as error:  # raised here, it would reach the user inside Ray's tracebacks
            return error


def _unseen(paths: Sequence[Path]) -> InputError | None:
    import ray

    for path in paths:
        if not path.exists():
            fact = f"the Ray node {ray.util.get_node_ip_address()} does not see {path}"
            return InputError(fact, "All nodes must have the data, the output and any extension under the same paths.")
    return None


def write_parts(
    address: str, config: PredictorConfig, scoring: Scoring, work: Mapping[Part, Chunk]
) -> Generator[ScoredChunk, None, None]:
    """Each actor gets `config.threads` CPUs, by default one. Ray replaces one that dies and repeats its chunk."""
    with connected(address) as ray:
        threads, cpus = config.threads or 1, int(ray.cluster_resources().get("CPU", 0))
        if threads > cpus:
            raise DeviceError(f"each actor needs {threads} CPUs, and the Ray cluster has {cpus}", "Use fewer threads.")
        tasks = ray.data.from_items([pickle.dumps(task) for task in work.items()], override_num_blocks=len(work))
        tasks.context.enable_progress_bars = False
        results = tasks.map_batches(
            _Actor,
            fn_constructor_args=(ray.put((config, scoring)), extend.loaded_files),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(cpus // threads, len(work))),
            num_cpus=threads,
        )
        for row in results.iter_rows():
            if isinstance(result := pickle.loads(row["result"]), RecaffeError):
                raise result
            yield result


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """The module `ray`. A connection that the program already has is used, and left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray.data
    except ModuleNotFoundError:
        raise UnsupportedError("running on Ray needs Ray Data", 'Run: pip install "recaffe[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    logging.getLogger("ray.data").setLevel(logging.WARNING)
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
