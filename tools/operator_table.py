"""Write docs/operators.md, which lists the operators and where each op runs, or check that it is up to date.

python tools/operator_table.py [--check]
"""

import argparse
import sys
from collections import defaultdict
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
# Operators

To learn whether recaffe has all the operators of your model, run `recaffe inspect MODEL`. If one is missing, you can
[add it yourself](extending.md). This page lists all that there are, and `python tools/operator_table.py` writes it.

A standard ONNX operator that is not listed also runs if the standard defines it as a function of others. A few forms of
the listed operators are refused, as [ONNX models](onnx.md#operators) and
[Migrating from Caffe2](migrating.md#what-recaffe-refuses) describe.
"""

OPS_INTRODUCTION = """\
## Where each op runs

recaffe translates a model's operators into the *ops* of this table, whose names the tools show. Most operators become
the op of the same name. Some become another (FC and Gemm become Dense, batch norm becomes ChannelAffine, and embedding
sums become SegmentReduce), and the rest become several.

Every op runs on `"cpu"`: in a compiled kernel where the table says so and the dtype suits, and otherwise in numpy. On
`"vulkan"`, an op runs on the CPU if it has no shader, or if it exceeds
[the shaders' limits](vulkan.md#what-runs-on-the-cpu-instead). `recaffe inspect MODEL --steps` shows where each step of
your model runs, and why. In Python, each of `predictor.plan(inputs).steps` has its `device`, and the reasons
in `declined`.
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


def operator_lists() -> Iterator[tuple[str, Iterable[str]]]:
    domains = defaultdict(list)
    for full_name in ONNX:
        domain, _, name = full_name.rpartition(".")
        domains[domain].append(name)
    for domain in sorted(domains):
        yield f"ONNX operators of `{domain}`" if domain else "ONNX operators", domains[domain]
    yield "Caffe2 operators", CAFFE2


def page() -> str:
    sections = [INTRODUCTION]
    for title, names in operator_lists():
        sections += [f"## {title}\n", ", ".join(sorted(filter(str.isidentifier, names))) + "\n"]
    return "\n".join([*sections, OPS_INTRODUCTION, markdown(("Op", "CPU", "Vulkan shader for"), op_rows())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is out of date")
    if not parser.parse_args().check:
        PAGE.write_text(page(), "utf-8")
    elif not PAGE.exists() or PAGE.read_text("utf-8") != page():
        sys.exit(f"Out of date: {PAGE.name}. Run tools/operator_table.py.")


if __name__ == "__main__":
    main()
