"""What to install for a part of recaffe that needs further packages.

recaffe is on no package index, so the advice names those packages and never `recaffe[extra]`.
"""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import UnsupportedError
from .remedies import Remedy

_NAME = "recaffe"


@dataclass(frozen=True)
class Install(Remedy):
    """Into the environment of the running interpreter, which need not be that of the shell's `pip`."""

    requirements: tuple[str, ...]
    has_own_line = True

    def __str__(self) -> str:
        from importlib.util import find_spec

        if os.name == "nt":  # its shells know only double quotes
            python, *names = (f'"{x}"' if set(x) & set(" <>,") else x for x in (sys.executable, *self.requirements))
        else:
            python, *names = map(shlex.quote, (sys.executable, *self.requirements))
        installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
        return f"Run: {installer} {' '.join(names)}"


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports that an extra serves. `purpose` is the subject of "needs"."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or extra).partition(".")[0]
        raise UnsupportedError(f"{purpose} needs {package}", Install(requirements_of(extra) or (package,))) from None


def requirements_of(extra: str) -> tuple[str, ...]:
    """Those that hold on this system, with the ones of the extras that it builds on."""
    from packaging.requirements import Requirement

    found: list[str] = []
    for line in map(Requirement, _stated(extra)):
        if line.marker is None or line.marker.evaluate({"extra": extra}):
            line.marker = None
            inner = [x for name in sorted(line.extras) for x in requirements_of(name)] if line.name == _NAME else None
            found += [str(line)] if inner is None else inner
    return tuple(dict.fromkeys(found))


def _stated(extra: str) -> list[str]:
    """A checkout has its pyproject.toml, and an installed wheel has metadata. A copy of the folders has neither."""
    import tomllib
    from importlib import metadata

    if (project := Path(__file__).parents[2] / "pyproject.toml").is_file():
        return tomllib.loads(project.read_text("utf-8"))["project"]["optional-dependencies"][extra]
    installed = next(iter(metadata.distributions(name=_NAME)), None)
    return [line for line in (installed and installed.requires) or () if "extra ==" in line]
