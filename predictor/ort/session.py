"""InferenceSession."""

import copy
import os
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from ...ops.process.cancelling import CallCancelledError, cancelled_when, end_if_cancelled
from ...proto.base.errors import RecaffeError, UnsupportedError
from ..predictor import Predictor
from . import errors
from .binding import IOBinding
from .description import ModelMetadata, NodeArg, model_metadata, node_args
from .devices import CPU_PROVIDER, OrtEpDevice, OrtMemoryInfo, Providers, warn_of_absent
from .errors import also, invalid, refusal
from .opening import InferredOutputs, opened, with_open_shapes
from .options import RunOptions, SessionOptions
from .ports import Ports, with_text
from .values import OrtValue, OrtValueVector, content_of

__all__ = ["InferenceSession"]

Feeds = Mapping[str, Any]
Names = Iterable[str] | None


class InferenceSession:
    """A predictor behind ONNX Runtime's interface. Libraries read some of its private attributes by these names."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise invalid(f"a model is a path or bytes, not a {type(path_or_bytes).__name__}.", TypeError)
        if sess_options and not isinstance(sess_options, SessionOptions):
            raise invalid(f"sess_options must be SessionOptions, not {sess_options!r}.", TypeError)
        warn_of_absent(providers)
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._providers, self._provider_options = [CPU_PROVIDER], {CPU_PROVIDER: dict[str, str]()}
        self._sess_options = options = copy.copy(sess_options or SessionOptions())

        self._predictor, heading = opened(source, options)
        self._ports = ports = Ports(self._predictor.config.net.interface, heading)
        ends = node_args(ports, heading, options._axis_sizes, InferredOutputs(source))
        self._inputs_meta, self._overridable_initializers, self._outputs_meta = ends
        self._model_meta = model_metadata(heading)
        self._with_open_scalars: Predictor | None = None
        self._profiler = None
        if options.enable_profiling:
            from .profiling import Profiler

            self._profiler = Profiler(options.profile_file_prefix)

    def run(self, output_names: Names, input_feed: Feeds, run_options: RunOptions | None = None) -> list[Any]:
        """The named outputs in that order, or all of them."""
        ports = self._ports
        names = ports.chosen(output_names) if output_names else ports.output_names
        feeds = ports.feeds(input_feed)
        try:
            if run_options is None:
                results = self._call(names, feeds)
            else:
                with cancelled_when(lambda: run_options.terminate):
                    end_if_cancelled()
                    results = self._call(names, feeds)
        except CallCancelledError:
            raise also(RecaffeError("Exiting due to terminate flag being set to true."), errors.Fail) from None
        except RecaffeError as error:
            failure = also(error, *_their_classes(error))
        else:
            for name in ports.with_strings:
                if name in names:
                    results[name] = with_text(results[name])
            return [*map(results.__getitem__, names)]
        ports.check_complete(feeds)  # here, so that a call that succeeds is not checked twice
        ports.check_shapes(feeds)
        raise failure

    def _call(self, names: Sequence[str], feeds: Feeds) -> dict[str, Any]:
        predictor = self._serving(feeds) if self._ports.scalars else self._predictor
        if self._profiler:
            return self._profiler.call(predictor, feeds)
        if self._ports.adapted and self._ports.adapted.isdisjoint(names):
            return predictor.tensors(feeds)  # so that no dict is made for a row whose label alone is wanted
        return predictor(feeds)

    def _serving(self, feeds: Feeds) -> Predictor:
        """ONNX Runtime takes any shape where a model declares a scalar, and some libraries feed vectors there."""
        for name in self._ports.scalars:
            if getattr(feeds.get(name), "ndim", 0):
                self._with_open_scalars = self._with_open_scalars or with_open_shapes(
                    self._predictor, self._ports.scalars
                )
                return self._with_open_scalars
        return self._predictor

    def run_async(
        self,
        output_names: Names,
        input_feed: Feeds,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls take turns on the session's own thread, where `callback` gets the results or an error's message."""
        from ..calls.background import queue_of, snapshot

        self._ports.check_complete(input_feed)
        names, feeds = (
            output_names and list(output_names),
            snapshot({name: content_of(x) for name, x in input_feed.items()}),
        )

        def call() -> None:
            try:
                results, message = self.run(names, feeds, run_options), ""
            except Exception as error:
                results, message = [], str(error)
            try:
                callback(results, user_data, message)
            except Exception:
                traceback.print_exc()

        queue_of(self._predictor).submit(call)

    def run_with_ort_values(
        self, output_names: Names, input_dict_ort_values: Mapping[str, OrtValue], run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        names = self._ports.chosen(output_names) if output_names else self._ports.output_names
        results = self.run(names, input_dict_ort_values, run_options)
        return [OrtValue(y, self._ports.outputs[name]) for name, y in zip(names, results, strict=True)]

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[object],
    ) -> None:
        fetches[:] = self.run_with_ort_values(fetch_names, dict(zip(feed_names, feeds, strict=True)), run_options)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session._predictor is not self._predictor:
            raise invalid("an IOBinding serves only the session that made it.", ValueError)
        try:
            iobinding._run(run_options)
        except RecaffeError as error:
            raise also(error, RuntimeError) from None

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        warn_of_absent(providers)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._inputs_meta]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._outputs_meta]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def get_provider_graph_assignment_info(self) -> NoReturn:
        raise refusal("get_provider_graph_assignment_info", "`recaffe inspect --steps` tells where each step runs.")

    def end_profiling(self) -> str:
        """The name of the file that it writes, or "" if profiling is off."""
        profiler, self._profiler = self._profiler, None
        return profiler.write() if profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.start_ns if self._profiler else 0

    def get_tuning_results(self) -> list[dict[str, Any]]:
        return []

    def _hint(self, *arguments: Any, **keywords: Any) -> None:
        """Accepted, and without effect: there is no other provider to tune or to fall back on."""

    enable_fallback = disable_fallback = set_tuning_results = set_ep_dynamic_options = release_captured_graph = _hint


def _their_classes(error: RecaffeError) -> tuple[type[Exception], ...]:
    if isinstance(error, UnsupportedError):
        return errors.NotImplemented, errors.Fail
    return errors.Fail, errors.InvalidArgument, errors.RuntimeException
