"""A classic workspace: blobs, and the nets that were created in it."""

import functools
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from ...proto import NetDef
from ...proto.databases import DATABASE_OPERATORS
from ...proto.roles import is_init_net
from ...proto.sources import read_source
from ._errors import ClassicError, classic_errors
from ._nets import CreatedNet
from ._store import Store

NETS_KEPT = 64


def net_def(net: Any) -> NetDef:
    """From a NetDef, its bytes or a core.Net."""
    if not isinstance(net, Message | bytes) and hasattr(net, "Proto"):
        net = net.Proto()
    if not isinstance(net, Message | bytes):
        raise ClassicError(
            f"a net is a NetDef, its bytes or a core.Net, not a {type(net).__name__}. "
            'Read a file with open(path, "rb").read().'
        )
    content = NetDef() if net == b"" else read_source(net).content
    if not isinstance(content, NetDef):
        raise ClassicError("this is a whole model, not one net", "Pass it to recaffe.predictor.load.")
    return content


def net_name(net: Any) -> str:
    return str(net.name if isinstance(net, NetDef) else net.Name() if hasattr(net, "Name") else net)


class ClassicWorkspace:
    """Its methods are the functions of the same names in `workspace`."""

    def __init__(self, root_folder: Path = Path(), parent: Store | None = None) -> None:
        self.store = store = Store(root_folder, parent)
        self.nets: dict[str, CreatedNet] = {}
        self._run_counts: dict[str, int] = {}
        # Many scripts call RunNetOnce for every picture.
        self._recent = functools.lru_cache(NETS_KEPT)(lambda data: CreatedNet(NetDef.FromString(data), store))

    @classic_errors
    def FeedBlob(self, name: Any, arr: Any, device_option: Any = None) -> bool:
        self.store.feed(_blob_name(name), arr)
        return True

    @classic_errors
    def FetchBlob(self, name: Any) -> Any:
        return self.store.fetch(_blob_name(name))

    def CreateBlob(self, name: Any) -> bool:
        self.store.create(_blob_name(name))
        return True

    def HasBlob(self, name: Any) -> bool:
        return self.store.find(_blob_name(name)) is not None

    def Blobs(self) -> list[str]:
        return list(self.store.visible())

    @classic_errors
    def CreateNet(self, net: Any, overwrite: bool = False, input_blobs: Any = None) -> bool:
        definition = net_def(net)
        if definition.name in self.nets and not overwrite:
            raise ClassicError(f"net '{definition.name}' already exists", "Pass overwrite=True to replace it.")
        for name in input_blobs or ():
            self.CreateBlob(name)
        self.nets[definition.name] = self._prepared(definition)
        self._run_counts[definition.name] = 0
        return True

    @classic_errors
    def RunNetOnce(self, net: Any) -> bool:
        self._prepared(net_def(net)).run()
        return True

    @classic_errors
    def RunNet(self, name: Any, num_iter: int = 1, allow_fail: bool = False) -> bool:
        """`allow_fail` changes nothing: as in Caffe2, an error is still raised."""
        net, key = self.created(name), net_name(name)
        for _ in range(num_iter):
            net.run(self._run_counts[key])
            self._run_counts[key] += 1
        return True

    def created(self, net: Any) -> CreatedNet:
        name = net_name(net)
        if name not in self.nets:
            raise ClassicError(f"Can't find net {name}. CreateNet has made these: {list(self.nets)}.")
        return self.nets[name]

    def _prepared(self, net: NetDef) -> CreatedNet:
        """A net that was seen before keeps its plans. Later changes to `net` do not reach it."""
        data = net.SerializePartialToString()
        # These hold weights, which should not be kept twice, or read files, which may have changed.
        if is_init_net(net) or any(op.type in DATABASE_OPERATORS for op in net.op):
            return CreatedNet(NetDef.FromString(data), self.store)
        return self._recent(data)


def _blob_name(name: Any) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)
