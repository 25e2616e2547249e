"""pip takes the newest version allowed, even if that has no wheel."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]


def is_allowed(name, version, system, processor):
    lines = [line for line in map(Requirement, PROJECT["dependencies"]) if line.name == name]
    host = {"sys_platform": system, "platform_machine": processor}
    return all(version in line.specifier for line in lines if not line.marker or line.marker.evaluate(host))


@pytest.mark.parametrize(("name", "last", "later"), [("numba", "0.62.1", "0.63.0"), ("llvmlite", "0.45.1", "0.46.0")])
def test_only_intel_macs_stop_at_their_last_wheels(name, last, later):
    assert is_allowed(name, last, "darwin", "x86_64")
    assert not is_allowed(name, later, "darwin", "x86_64")
    assert is_allowed(name, later, "darwin", "arm64")
    assert is_allowed(name, later, "linux", "x86_64")
