"""Run tests on an emulated 64-bit Arm CPU. It needs micromamba, and Debian's qemu-user and libc6-arm64-cross.

python tools/check_arm.py FOLDER [--cpu cortex-a72] tests/cpu tests/caffe2 [pytest's arguments]

FOLDER keeps Python, the dependencies and the kernel cache for the next run. Tests that start a process or import
ONNX Runtime cannot run.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from foreign_python import PYTHON, ROOT, create_python, pip_install, requirements

WHEELS = [f"manylinux{kind}_aarch64" for kind in ("2014", "_2_27", "_2_28")]
FEATURES = {"neoverse-n1": "+neon,+dotprod", "cortex-a72": "+neon"}
"""QEMU shows the host's /proc/cpuinfo, from which LLVM would take them."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder for this script alone, outside the checkout")
    parser.add_argument("--cpu", choices=list(FEATURES), default="neoverse-n1")
    options, for_pytest = parser.parse_known_args()
    python, packages = (options.folder.resolve() / name for name in ("arm-python", "arm-packages"))
    if not python.exists():
        create_python(python, "linux-aarch64", "libstdcxx")
    if not packages.exists():
        pip_install(packages, WHEELS, *requirements("onnx", "test"))
    pip_install(packages, WHEELS, "--no-deps", ROOT)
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
