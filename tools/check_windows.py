"""Run the README's test command on Windows Python under Wine. It needs wine, wine64 and micromamba.

python tools/check_windows.py FOLDER [pytest's arguments]

FOLDER keeps Python, the dependencies, Wine's prefix and the kernel cache for the next run. Each run installs and tests
a fresh copy of the working tree.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from foreign_python import ROOT, create_python, pip_install, requirements

WHEELS = ("win_amd64",)
PACKAGES = Path("Lib", "site-packages")
EXTRAS = ("onnx", "test", "batch")
"""Not chat, since Wine 8 cannot load tokenizers."""
ONLY_ON_WINDOWS = ("colorama", "tzdata")
"""pip judges markers by the system that it runs on."""
FOR_WINE = ("typer==0.20.0", "click<8.4", "hypothesis==6.140.*")
"""Later versions bring Rust extensions, which need a DLL that Wine 8 lacks."""


def install_python(python: Path) -> None:
    """With the dependencies, unless the same ones are there already."""
    packages = *requirements(*EXTRAS), *ONLY_ON_WINDOWS, *FOR_WINE
    receipt, wanted = python / "requirements.txt", "\n".join(packages)
    if receipt.exists() and receipt.read_text("utf-8") == wanted:
        return
    shutil.rmtree(python, ignore_errors=True)
    create_python(python, "win-64")
    pip_install(python / PACKAGES, WHEELS, *packages)
    receipt.write_text(wanted, "utf-8")


def copy_working_tree(copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, copy / name)


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def wine_environment(folder: Path, python: Path) -> dict[str, str]:
    """Without the host's settings for Python and recaffe, whose paths mean nothing there."""
    inherited = {name: x for name, x in os.environ.items() if name not in ("PYTHONPATH", "RECAFFE_CACHE_DIR")}
    return inherited | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEPATH": f"{windows_path(python)};{windows_path(python / 'Library' / 'bin')}",
        # Microsoft's C runtime rather than Wine's, and no dialog after a crash or about Mono and Gecko.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe=d;mscoree=;mshtml=",
        "WINEDEBUG": "-all",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def wine(arguments: list[str], folder: Path, environment: dict[str, str]) -> int:
    """Python under Wine cannot start with a file as its output, so that goes through a pipe."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *arguments], cwd=folder, env=environment, **streams) as process:
        while chunk := process.stdout.read1():
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
    return process.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder for this script alone, outside the checkout")
    parser.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if missing := [program for program in ("wine", "micromamba") if not shutil.which(program)]:
        parser.error(f"install {' and '.join(missing)} first")
    folder = options.folder.resolve()
    marker, python, copy = folder / ".check_windows", folder / "python", folder / "checkout"
    if folder.is_relative_to(ROOT) or (not marker.exists() and folder.exists() and any(folder.iterdir())):
        parser.error(f"{folder} is in the checkout or holds other files")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    install_python(python)
    copy_working_tree(copy)
    for earlier in (python / PACKAGES).glob("recaffe*"):  # pip would leave another version's record
        shutil.rmtree(earlier)
    pip_install(python / PACKAGES, WHEELS, "--no-deps", copy)
    environment = wine_environment(folder, python)
    if not (folder / "prefix").exists() and (status := wine(["winecfg", "-v", "win10"], folder, environment)):
        shutil.rmtree(folder / "prefix", ignore_errors=True)
        return status
    return wine([str(python / "python.exe"), "-m", "pytest", "-q", *options.pytest_arguments], copy, environment)


if __name__ == "__main__":
    sys.exit(main())
