"""Run tests in a fresh environment with the lowest or the newest dependencies that pyproject.toml allows.

python tools/check_versions.py lowest --python python3.11
python tools/check_versions.py newest --python python3.13
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXTRAS = ("onnx", "batch")
CORE_TESTS = ("tests/proto", "tests/caffe2", "tests/cpu")
"""These need no extra, and run first, because installing one may lift a dependency above its lowest version."""


def lowest_pins() -> tuple[list[str], list[str]]:
    """Of the dependencies, and of the extras."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    optional = [line for extra in EXTRAS for line in project["optional-dependencies"].get(extra, ())]
    return [line.replace(">=", "==") for line in project["dependencies"]], [
        line.replace(">=", "==") for line in optional
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("versions", choices=("lowest", "newest"))
    parser.add_argument("--python", default=sys.executable, help="the interpreter to test")
    options = parser.parse_args()
    pins, extra_pins = lowest_pins() if options.versions == "lowest" else ([], [])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as scratch:
        environment |= {"RECAFFE_CACHE_DIR": f"{scratch}/cache", "ORT_DISABLE_TELEMETRY": "1"}
        python = f"{scratch}/venv/bin/python"
        subprocess.run([options.python, "-m", "venv", f"{scratch}/venv"], check=True)
        failures = 0
        other_tests = [f"--ignore={folder}" for folder in CORE_TESTS]
        for packages, tests in (([".", "pytest", *pins], CORE_TESTS), ([".[test,batch]", *extra_pins], other_tests)):
            run = functools.partial(subprocess.run, cwd=ROOT, env=environment)
            run([python, "-m", "pip", "install", "--quiet", "--no-compile", *packages], check=True)
            run([python, "-m", "pip", "freeze"], check=True)
            settings = "-q", "--tb=short", f"--basetemp={scratch}/tmp", "-m", "not network and not libraries"
            failures += run([python, "-m", "pytest", *settings, *tests]).returncode != 0
    return failures


if __name__ == "__main__":
    sys.exit(main())
