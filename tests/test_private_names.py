"""Tests, tools and benchmarks use no private name of the product. Ruff sees attributes; this sees the other ways."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NAME = r"_[A-Za-z]\w*"


def sources(*folders):
    return {path: path.read_text("utf-8") for folder in folders for path in (ROOT / folder).rglob("*.py")}


@pytest.fixture(scope="module")
def private():
    """The modules, functions, classes, variables and attributes."""
    product = sources("proto", "ops", "opt", "predictor")
    definition = re.compile(rf"(?:def |class |self\.|^ *)({NAME})", re.MULTILINE)
    modules = {path.stem for path in product if re.fullmatch(NAME, path.stem)}
    modules = {name for name in modules if "pybind" not in name}  # onnxruntime's, which its users import
    return modules.union(*map(definition.findall, product.values()))


def mentioned(source):
    """In imports, and in strings: the targets of a patch, and scripts for other processes."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from re.findall(rf"\b{NAME}", ast.unparse(node))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(rf"^{NAME}$|(?<=[.'\" ]){NAME}", node.value)


def test_no_private_name_is_imported_or_spelled_in_a_string(private):
    users = sources("tests", "tools", "benchmarks", "examples")
    assert not [f"{path}: {name}" for path, source in users.items() for name in mentioned(source) if name in private]


@pytest.mark.parametrize(
    "use",
    [
        "from recaffe.ops import {}",
        "import recaffe.ops.{}",
        "monkeypatch.setattr(module, '{}', 1)",
        "monkeypatch.setattr('recaffe.ops.{}', 1)",
        "script = f'print(module.{}, {{x}})'",
    ],
)
def test_each_way_is_seen(private, use):
    assert list(mentioned(use.format(min(private)))) == [min(private)]
