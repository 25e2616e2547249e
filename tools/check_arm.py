"""Run tests on an emulated 64-bit Arm CPU. It needs micromamba, and Debian's qemu-user and libc6-arm64-cross.

python tools/check_arm.py FOLDER [--cpu cortex-a72] [pytest's arguments]

FOLDER keeps Python, the dependencies and the kernel cache for the next run. Tests that start a process cannot run.
"""

import argparse
import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = "3.11"
FEATURES = {"neoverse-n1": "+neon,+dotprod", "cortex-a72": "+neon"}
"""QEMU shows the host's /proc/cpuinfo, from which LLVM would take them."""


def pip_install(target: Path, *arguments: str | Path) -> None:
    platforms = [f"--platform=manylinux{kind}_aarch64" for kind in ("2014", "_2_27", "_2_28")]
    options = "--quiet", "--upgrade", "--no-compile", f"--python-version={PYTHON}", "--only-binary=:all:"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--target", target, *platforms, *options, *arguments], check=True
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder for this script alone, outside the checkout")
    parser.add_argument("--cpu", choices=list(FEATURES), default="neoverse-n1")
    options, for_pytest = parser.parse_known_args()
    python, packages = (options.folder.resolve() / name for name in ("arm-python", "arm-packages"))
    if not python.exists():
        source = "--platform=linux-aarch64", "--override-channels", "--channel=conda-forge"
        subprocess.run(
            ["micromamba", "create", "-yq", "-p", python, *source, f"python={PYTHON}", "libstdcxx"], check=True
        )
    if not packages.exists():
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        lines = project["dependencies"] + [
            x for extra in ("onnx", "test") for x in project["optional-dependencies"][extra]
        ]
        pip_install(packages, *(line for line in lines if not line.startswith("recaffe")))
    pip_install(packages, "--no-deps", ROOT)
    environment = os.environ | {
        "PYTHONPATH": str(packages),
        "RECAFFE_CACHE_DIR": str(options.folder.resolve() / "arm-cache"),
        "NUMBA_CPU_NAME": options.cpu,
        "NUMBA_CPU_FEATURES": FEATURES[options.cpu],
        "ORT_DISABLE_TELEMETRY": "1",
    }
    emulator = "qemu-aarch64", "-cpu", options.cpu, "-L", "/usr/aarch64-linux-gnu"
    command = [*emulator, python / "bin" / f"python{PYTHON}", "-m", "pytest", "-q", *for_pytest]
    return subprocess.run(command, cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
