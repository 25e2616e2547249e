"""Finding the one model among the files of a folder."""

from dataclasses import dataclass, field
from pathlib import Path

from . import keys
from .base.errors import ModelError
from .base.sightings import note_file
from .base.wording import listing, located
from .caffe2_pb2 import MetaNetDef, NetDef
from .metanet import from_metanet, from_minidb
from .minidb import MiniDb
from .roles import is_init_net
from .sources import HEAD_SIZE, OnnxBytes, Source, may_be_model, read_file, read_source

# Content alone says what a file is. Its name says only whether a failure to read it is worth reporting.
_MODEL_SUFFIXES = {".pb", ".pbtxt", ".prototxt", ".minidb", ".model", ".c2", ".onnx"}
_MODEL_SUFFIXES |= {".ort", ".onnxtxt", ".safetensors", ".gguf", ".tflite"}


@dataclass
class _Findings:
    whole: list[Source] = field(default_factory=list)
    init: list[Source] = field(default_factory=list)
    predict: list[Source] = field(default_factory=list)
    onnx: list[Source] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    def add(self, source: Source) -> None:
        match source.content:
            case MetaNetDef():
                self.whole.append(source)
            case MiniDb() as db if keys.META_NET_DEF in db:
                self.whole.append(source)
            case OnnxBytes():
                self.onnx.append(source)
            case NetDef() as net if net.op:
                nets = self.init if is_init_net(net) else self.predict
                if all(net != other.content for other in nets):  # exporters often write a text copy too
                    nets.append(source)


def find_model(folder: Path, *, run_init: bool) -> list[Source]:
    """The file that holds the folder's model, or its init net and its predict net."""
    note_file(folder)
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise ModelError(f"the folder cannot be read: {error.strerror}", place=str(folder)) from None
    found = _survey(entries)
    if found.whole:
        rivals = [net for net in found.predict if found.init and net.content != _predict_net(found.whole[0])]
        if len(found.whole) > 1 or rivals:
            raise _ambiguous(folder, [*found.whole, *found.init, *found.predict])
        return found.whole
    if len(found.predict) > 1 or (found.predict and len(found.init) > 1):
        raise _ambiguous(folder, [*found.init, *found.predict])
    lost_its_init_net = run_init and not found.init and found.unreadable
    if found.predict and not lost_its_init_net:
        return [*found.init, *found.predict]
    if len(found.onnx) > 1:
        raise _ambiguous(folder, found.onnx)
    if found.onnx:
        return found.onnx
    verdict = "an init net but no predict net" if found.init else "no complete model"
    names = listing(path.name + "/" * path.is_dir() for path in entries)
    raise ModelError("\n  ".join([f"the folder {folder} holds {verdict}. Its files are: {names}", *found.unreadable]))


def _survey(entries: list[Path]) -> _Findings:
    found = _Findings()
    for path in filter(Path.is_file, entries):
        named_like_a_model = not _MODEL_SUFFIXES.isdisjoint(path.suffixes)
        try:
            with located(str(path)):
                head = read_file(path, HEAD_SIZE)
            if named_like_a_model or may_be_model(head):
                found.add(read_source(path))
        except ModelError as error:
            if named_like_a_model:
                found.unreadable.append(str(error))
    return found


def _predict_net(whole: Source) -> NetDef:
    if isinstance(whole.content, MiniDb):
        return from_minidb(whole.content, whole.label, whole.path, run_init=False).predict_net
    assert isinstance(whole.content, MetaNetDef)
    return from_metanet(whole.content, whole.label, whole.path, run_init=False).predict_net


def _ambiguous(folder: Path, candidates: list[Source]) -> ModelError:
    names = listing(Path(source.label).name for source in candidates)
    has_nets = any(isinstance(source.content, NetDef) for source in candidates)
    advice = f"Pass the file{' or the pair' * has_nets} to run."
    return ModelError(f"the folder {folder} holds more than one model: {names}", advice)
