"""Write docs/operators.md, which says where each operator runs, or check that it is up to date.

python tools/operator_table.py [--check]
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from recaffe.ops.caffe2.table import OPERATORS as CAFFE2
from recaffe.ops.cpu.nodes import ANSWERS as CPU
from recaffe.ops.ir.schema import OPS
from recaffe.ops.onnx import operators  # noqa: F401  (fills the table)
from recaffe.ops.onnx.table import OPERATORS as ONNX
from recaffe.ops.vulkan.nodes import ANSWERS as VULKAN
from recaffe.ops.vulkan.nodes.registry import MOVABLE

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"

INTRODUCTION = """\
# Which operator runs where

`python tools/operator_table.py` writes this page from the registries.

A model's operators are lowered to the ops of this table: most to the op of the same name, some to another (FC and Gemm
to Dense, batch norm to ChannelAffine, embedding sums to SegmentReduce), and the rest to several.

Every op runs on `"cpu"`: in a compiled kernel where the table says so and the dtype suits, and otherwise in numpy. On
`"vulkan"`, an op without a shader runs on the CPU, as does a node beyond
[the shaders' limits](vulkan.md#what-runs-on-the-cpu-instead).
`predictor.plan(inputs).steps` tells where each node of one model runs, and `step.declined` tells why not elsewhere.
"""


def takes_no_step(op: str) -> bool:
    return OPS[op].kind == "view" or op in ("Shape", "AnyRank")


def cpu_cell(op: str) -> str:
    """NonMaxSuppression is planned as ChooseBoxes, CountNonZero and ListBoxes."""
    if op in ("If", "Loop"):
        return "inlined"
    return "kernel" if op in CPU or op == "NonMaxSuppression" else "numpy"


def shader_cell(op: str) -> str:
    if op not in VULKAN:
        return ""
    dtypes = [dtype for dtype in VULKAN[op].dtypes if dtype in (OPS[op].dtypes or MOVABLE)]
    return "float32, bool, integers" if len(dtypes) == len(MOVABLE) else ", ".join(map(str, dtypes))


def op_rows() -> Iterator[tuple[str, ...]]:
    for op in sorted(OPS):
        cells = ("no step", "no step") if takes_no_step(op) else (cpu_cell(op), shader_cell(op))
        yield op, *cells


def markdown(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))


def page() -> str:
    sections = [INTRODUCTION, "## Ops\n", markdown(("Op", "CPU", "Vulkan shader for"), op_rows())]
    for title, table in ("Caffe2", CAFFE2), ("ONNX", ONNX):
        names = ", ".join(sorted(filter(str.isidentifier, table)))
        sections += [f"## {title} operators with a lowering\n", f"{names}\n"]
    return "\n".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is out of date")
    if not parser.parse_args().check:
        PAGE.write_text(page(), "utf-8")
    elif not PAGE.exists() or PAGE.read_text("utf-8") != page():
        sys.exit(f"Out of date: {PAGE.name}. Run tools/operator_table.py.")


if __name__ == "__main__":
    main()
