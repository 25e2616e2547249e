"""What decides a job's results. It goes by content, so that a copy of the model or the data elsewhere is the same."""

import dataclasses
import hashlib
import pickle
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .... import __version__
from ....ops.constants import Constant
from ....ops.ir.types import quantization_of
from ....ops.model import Net
from ... import extend
from ...caching.models import KeptNet
from ...config import PredictorConfig
from .files import File, digest_of

Identity = Mapping[str, str]
"""A digest for each thing that must not change, under the words that a refusal has for it."""


def identify(config: PredictorConfig, files: Sequence[File], options: Mapping[str, object]) -> Identity:
    """Threads and Ray are left out, since they change no bit of a result."""
    interface = config.net.interface
    weights = {name: config.workspace.stored(name) for name in (*interface.defaults, *interface.memories)}
    running = {name: getattr(config, name) for name in ("optimization", "device", "precision", "disabled_passes")}
    parts = {
        "recaffe's version": __version__,
        "the model or its outputs": (config.net, weights),
        "an extension": [digest_of(path) for path in extend.loaded_files],
        "the data": [(file.name, file.digest) for file in files],
        **{f"the option '{name.replace('_', ' ')}'": value for name, value in {**running, **options}.items()},
    }
    return {name: _digest(part) for name, part in parts.items()}


class _CanonicalPickler(pickle.Pickler):
    """Equal things give equal bytes in any process, whichever objects they share and whatever they have cached."""

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, Net):  # the start-up cache may have had room in one run and not in another
            return thing.whole() if isinstance(thing, KeptNet) else thing
        if isinstance(thing, Constant):
            digest = _digest(thing.array)
            thing.release()
            return digest
        if isinstance(thing, np.ndarray):
            flat = np.ascontiguousarray(thing).reshape(-1)
            content = flat.tolist() if thing.dtype.hasobject else hashlib.sha256(flat.view(np.uint8).data).digest()
            return thing.dtype.name, thing.shape, quantization_of(thing), content
        if isinstance(thing, set | frozenset):
            return sorted(map(_digest, thing))
        if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            return type(thing).__name__, [getattr(thing, field.name) for field in dataclasses.fields(thing)]
        return None


def _digest(thing: object) -> str:
    digest = hashlib.sha256()
    pickler = _CanonicalPickler(SimpleNamespace(write=digest.update), protocol=5)
    pickler.fast = True  # no references to what has been written
    pickler.dump(thing)
    return digest.hexdigest()
