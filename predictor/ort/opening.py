"""From a model and ONNX Runtime's options to a predictor."""

import copy
import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...ops.model import Declared, Heading
from ...ops.process.interrupts import importing
from ...proto.base.errors import InputError, ModelError, RecaffeError, UnsupportedError
from ..predictor import Predictor, load
from . import errors
from .environment import settings
from .errors import also
from .options import SessionOptions, load_keywords

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def opened(source: str | bytes, options: SessionOptions) -> tuple[Predictor, Heading]:
    keywords = load_keywords(options)
    if options._is_load_cancelled:
        raise also(RecaffeError("the loading of the model was cancelled."), errors.ModelLoadCanceled)
    if isinstance(source, str) and os.path.isdir(source):  # noqa: PTH112 (which never raises)
        theirs = errors.Fail if os.name == "nt" else errors.InvalidProtobuf
        raise also(ModelError("this is a folder, not a model's file", place=source), theirs)
    if isinstance(source, str) and not os.path.isfile(source):  # noqa: PTH113
        raise also(ModelError("there is no such file", place=source), errors.NoSuchFile)
    try:
        edited = _edited(source, options)
        predictor = load(edited, **keywords)
        if (heading := predictor.config.net.interface.heading) is None:
            raise ModelError("it is a Caffe2 model, and not an ONNX model", "Open it with recaffe.load.")
        if options.optimized_model_filepath:
            _save(edited, Path(options.optimized_model_filepath))
    except RecaffeError as error:
        raise also(error, *_their_classes(error, source)) from None
    return predictor, heading


def with_open_shapes(predictor: Predictor, names: Iterable[str]) -> Predictor:
    """Another on the same weights, which takes these inputs in any shape."""
    from ..specializing.declarations import declare_shapes

    net = copy.copy(predictor.config.net)
    declare_shapes(net, dict.fromkeys(names))
    return Predictor(dataclasses.replace(predictor.config, net=net))


def _edited(source: str | bytes, options: SessionOptions) -> str | bytes:
    """With the weights and the seed that the options give. An unchanged model stays a path."""
    folder = options._entries.get(_DATA_FOLDER)
    has_weights = options._initializers or options._data_files or (folder and isinstance(source, bytes))
    if not has_weights and settings.seed is None:
        return source
    with importing():
        from . import model_file

    model = model_file.parsed(source)
    is_seeded = settings.seed is not None and model_file.seed_random_operators(model, settings.seed)
    if not has_weights and not is_seeded:
        return source
    model_file.replace_weights(model, options._initializers)
    beside = Path(source) if isinstance(source, str) else Path(folder, "model.onnx") if folder else None
    model_file.embed_data(model, beside and beside.absolute(), options._data_files)
    return model_file.serialized(model)


def _save(source: str | bytes, path: Path) -> None:
    with importing():
        from . import model_file

    try:
        model_file.save(source, path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}", option="optimized_model_filepath") from None


def _their_classes(error: RecaffeError, source: str | bytes) -> tuple[type[Exception], ...]:
    if isinstance(error, UnsupportedError):
        return errors.NotImplemented, errors.InvalidGraph, errors.Fail
    if not isinstance(error, ModelError):
        return (errors.Fail,)
    try:
        with importing():
            from . import model_file

        model_file.parsed(source)
    except (ModelError, ImportError):
        return (errors.InvalidProtobuf,)
    return errors.InvalidGraph, errors.Fail, errors.InvalidArgument


class InferredOutputs:
    """What shape inference says about a model's outputs, from the first call on. Nothing, if its file has changed."""

    def __init__(self, source: str | bytes) -> None:
        self._source = source if isinstance(source, bytes) else str(Path(source).absolute())
        self._stamp = self._file_stamp()
        self._outputs: Mapping[str, Declared] | None = None

    def __call__(self) -> Mapping[str, Declared]:
        if self._outputs is None:
            with importing():
                from . import model_file

            is_same = self._file_stamp() == self._stamp
            self._outputs = model_file.inferred_outputs(model_file.parsed(self._source)) if is_same else {}
        return self._outputs

    def _file_stamp(self) -> tuple[int, ...] | None:
        if isinstance(self._source, bytes):
            return ()
        try:
            status = Path(self._source).stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns
