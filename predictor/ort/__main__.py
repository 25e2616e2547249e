"""Run a script as `python` would, with recaffe in place of onnxruntime in it and in every process that it starts."""

import builtins
import os
import pkgutil
import runpy
import sys
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from .installing import SHADOW, install

USAGE = "usage: python -m recaffe.predictor.ort (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"


def main(arguments: list[str]) -> None:
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [SHADOW, os.environ.get("PYTHONPATH")]))
    match arguments:
        case ["-h" | "--help", *_]:
            print(f"{USAGE}\n\n{__doc__}")
        case ["-m", module, *rest]:
            _begin([module, *rest], [str(Path.cwd())])
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *rest]:
            _begin(["-c", *rest], [""])
            _run_as_main(code, "<string>")
        case [script, *_] if not script.startswith("-"):
            _run_script(Path(script).absolute(), arguments)
        case _:
            _refuse(USAGE)


def _run_script(path: Path, arguments: list[str]) -> None:
    if pkgutil.get_importer(str(path)):  # a folder or a zip file, which runpy puts into sys.path
        _begin(arguments, [])
        runpy.run_path(str(path), run_name="__main__")
        return
    try:
        source = path.read_bytes()
    except OSError as error:
        _refuse(f"cannot open the script {path}: {error.strerror}")
    _begin(arguments, [str(path.resolve().parent)])
    _run_as_main(source, str(path), __file__=str(path))


def _begin(argv: list[str], first_folders: list[str]) -> None:
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[:1] = first_folders
    install()


def _run_as_main(source: str | bytes, label: str, **names: str) -> None:
    """Unlike runpy's, this module stays `__main__` for threads and exit handlers that outlive the last line."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(names, __builtins__=builtins)
    exec(compile(source, label, "exec"), vars(module))


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main(sys.argv[1:])
