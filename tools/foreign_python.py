"""Install a Python and packages that are made for another system, to run under an emulator."""

import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = "3.11"


def requirements(*extras: str) -> list[str]:
    """The dependencies and those of these extras, but not of the extras that they include in turn."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = project["dependencies"] + [line for extra in extras for line in project["optional-dependencies"][extra]]
    return [line for line in lines if not line.startswith("recaffe")]


def create_python(prefix: Path, platform: str, *packages: str) -> None:
    """`platform` is conda-forge's name for the system."""
    source = f"--platform={platform}", "--override-channels", "--channel=conda-forge"
    subprocess.run(["micromamba", "create", "-yq", "-p", prefix, *source, f"python={PYTHON}", *packages], check=True)


def pip_install(target: Path, platforms: Sequence[str], *arguments: str | Path) -> None:
    """`platforms` are the tags of the wheels that will do."""
    wheels = *(f"--platform={tag}" for tag in platforms), f"--python-version={PYTHON}", "--only-binary=:all:"
    options = "--quiet", "--upgrade", "--no-compile", "--target", target
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *wheels, *arguments], check=True)
