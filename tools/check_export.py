"""Export models and operator cases, and hold ONNX Runtime's answers against those recorded from Caffe2.

python tools/check_export.py SHARED [wild] [zoo] [ops] [--only NAME,NAME]
"""

import argparse
import json
import os
import sys
import tempfile
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

from recaffe.predictor import Predictor, UnsupportedError, Workspace, load
from recaffe.proto import NetDef

WITHOUT_ONNX_FORM = {"mask_rcnn_2go"}

Arrays = dict[str, np.ndarray]
Case = tuple[str, str, Callable[[Path], None]]
"""A name, a label, and a function of the path to export to."""


def run_exported(predictor: Predictor, calls: Sequence[Arrays], path: Path) -> Iterator[Arrays]:
    """ONNX Runtime's outputs for each call, by the model's names. State is handed from one call to the next."""
    predictor.export_onnx(path, dict(ChainMap(*calls)))
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    codes = {x.name: x.type.tensor_type.elem_type for x in onnx.load(path).graph.input}
    state_names, count = predictor.config.net.interface.own_state, len(predictor.output_names)
    state = {}
    for inputs in calls:
        feeds = {
            name: _as_fed(ChainMap(inputs, state, predictor.config.workspace)[name], code)
            for name, code in codes.items()
        }
        results = session.run(None, feeds)
        state = dict(zip(state_names, results[count:], strict=True))
        outputs = [np.char.encode(y.astype(str)) if y.dtype == object else y for y in results[:count]]
        yield dict(zip(predictor.output_names, outputs, strict=True))


def _as_fed(array: np.ndarray, code: int) -> np.ndarray:
    text = np.char.decode(array) if array.dtype.kind == "S" else array
    return np.asarray(text, onnx.helper.tensor_dtype_to_np_dtype(code))


def check_model(check: ModuleType, files: Sequence[Path], case: Path, path: Path) -> None:
    data = np.load(case)
    calls = [(check.group(data, f"in{n}/"), check.group(data, f"out{n}/")) for n in ["", *range(10)]]
    inputs, expected = zip(*(call for call in calls if call[1]), strict=True)
    for outputs, wanted in zip(run_exported(load(*files, device="reference"), inputs, path), expected, strict=True):
        for name, want in wanted.items():
            rtol, share = check.MODEL_TOL
            check.compare(name, outputs[name], want, *data.get("tol", (rtol, share * check.peak(want))))


def check_operator(check: ModuleType, data: Arrays, index: int, fed_count: int | None, path: Path) -> None:
    """Inputs after the first `fed_count` are weights. None feeds them all."""
    net = NetDef.FromString(data[f"{index}/net"].tobytes())
    inputs, parent = {name: data[f"{index}/in/{k}"] for k, name in enumerate(net.external_input)}, Workspace()
    for name in list(inputs)[fed_count or len(inputs) :]:
        parent[name] = inputs.pop(name)
    [outputs] = run_exported(load(NetDef(), net, parent=parent, device="reference"), [inputs], path)
    for k, name in enumerate(net.external_output):
        want, (rtol, share) = data[f"{index}/out/{k}"], check.OP_TOL
        atol = share * max(1.0, check.peak(want)) * (want.dtype.kind == "f")
        check.compare(name, outputs[name], want, *data.get(f"{index}/tol", (rtol, atol)))


def cases(check: ModuleType, kind: str, root: Path, only: Sequence[str]) -> Iterator[Case]:
    if kind == "zoo":
        for folder in check.built_zoo(root, only):
            yield folder.name, kind, partial(check_model, check, [folder / "model.metanet.pb"], folder / "case.npz")
    elif kind == "ops":
        for path in sorted((root / "ops").glob("*.npz")):
            data = dict(np.load(path)) if not only or path.stem in only else {}
            for index in sorted({int(key.split("/")[0]) for key in data if "/out/" in key}):
                yield path.stem, f"#{index}", partial(check_operator, check, data, index, None)
                if f"{index}/in/1" in data:
                    yield path.stem, f"#{index} with weights", partial(check_operator, check, data, index, 1)
    else:
        for spec in sorted((root / kind).glob("*/model.json")):
            if not only or spec.parent.name in only:
                files = [spec.parent / name for name in json.loads(spec.read_text())["files"]]
                yield spec.parent.name, kind, partial(check_model, check, files, spec.parent / "case.npz")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("kinds", nargs="*", default=["wild", "zoo"], help="wild, zoo, saved or ops")
    parser.add_argument("--only", type=lambda text: text.split(","), default=[])
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.shared))
    import check

    counts, refused = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for kind in arguments.kinds:
            for name, label, run in cases(check, kind, arguments.shared / "caffe2", arguments.only):
                path = Path(scratch, "model.onnx")
                path.unlink(missing_ok=True)
                try:
                    run(path)
                    counts["right"] += 1
                except Exception as error:
                    if isinstance(error, UnsupportedError) and (kind == "ops" or name in WITHOUT_ONNX_FORM):
                        refused[name] += 1
                        continue
                    verdict = "wrong" if isinstance(error, check.Mismatch) else "failed"
                    counts[verdict] += 1
                    print(f"{verdict} {name} {label}: {type(error).__name__}: {str(error)[:300]!r}", flush=True)
    print("refused:", ", ".join(f"{name} ({count})" for name, count in refused.items()) or "none")
    print(f"{counts['right']} right, {refused.total()} refused, {counts['wrong']} wrong, {counts['failed']} failed")
    return 0 if counts["right"] == counts.total() > 0 else 1


if __name__ == "__main__":
    sys.exit(main())
