"""Compile the common kernels for each family of CPUs that the wheel serves, or check that they are up to date.

python tools/prebuild_kernels.py [--check] [CPU ...]

Any machine can compile for every family. Only what has changed is compiled: all of it takes three minutes a family.
"""

import argparse
import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import llvmlite
import numba
from llvmlite import binding

SAMPLES = 2
"""Kernels that the check compiles again, if it has the compiler that made them."""
COMPILER = f"numba {numba.__version__}, llvmlite {llvmlite.__version__}".encode()


def act_for(triple: str, cpu: str, is_check: bool) -> str | None:
    """In a process that takes itself for that CPU. Returns what is wrong."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.get_process_triple = lambda: triple.replace("-", "-unknown-", 1)
    from common_kernels import common_kernels

    from recaffe.ops.cpu.jit.compiler import compile_object

    path = Path(__file__).resolve().parent.parent / "ops" / "cpu" / "jit" / "objects" / f"{cpu}.zip"
    wanted, old, made_by = {name.symbol: name for name in common_kernels()}, {}, b""
    if path.exists():
        with zipfile.ZipFile(path) as archive:
            old, made_by = {symbol: archive.read(symbol) for symbol in archive.namelist()}, archive.comment
    if is_check:
        if stale := wanted.keys() ^ old.keys():
            return f"{path.name} is out of date in {len(stale)} kernels. Run: python tools/prebuild_kernels.py"
        samples = random.sample(sorted(wanted), SAMPLES) if made_by == COMPILER else []
        differing = [symbol for symbol in samples if compile_object(*wanted[symbol], symbol) != old[symbol]]
        return f"{path.name} holds other code for {differing} than its source gives" if differing else None

    old = old if made_by == COMPILER else {}
    objects = {symbol: old.get(symbol) or compile_object(*name, symbol) for symbol, name in sorted(wanted.items())}
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = COMPILER
        for symbol, content in objects.items():
            archive.writestr(zipfile.ZipInfo(symbol), content, zipfile.ZIP_DEFLATED, compresslevel=9)
    print(f"{path.name}: {len(objects)} kernels, {len(objects.keys() - old.keys())} of them new")
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cpus", nargs="*", metavar="CPU", help="by default, all families")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--triple", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.triple:
        sys.exit(act_for(args.triple, args.cpus[0], args.check))

    from recaffe.ops.cpu.jit.prebuilt import FAMILIES

    if unknown := set(args.cpus) - {family.cpu for family in FAMILIES}:
        parser.error(f"the families are {[family.cpu for family in FAMILIES]}, not {sorted(unknown)}")
    children = []
    for family in FAMILIES:
        if family.cpu in args.cpus or not args.cpus:
            features = ",".join(f"+{feature}" for feature in family.features.split())
            environment = os.environ | {"NUMBA_CPU_NAME": family.cpu, "NUMBA_CPU_FEATURES": features}
            command = [sys.executable, __file__, family.cpu, "--triple", family.triple, *["--check"] * args.check]
            children.append(subprocess.Popen(command, env=environment))
    return max(abs(child.wait()) for child in children)


if __name__ == "__main__":
    sys.exit(main())
