import importlib
import os

import pytest
from graphs import reseed
from registrations import undone_afterwards

from recaffe.proto.base.errors import forget_warnings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_collectstart():
    reseed()


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.scope != "function":
        reseed()


@pytest.fixture(autouse=True)
def fresh_start():
    reseed()
    forget_warnings()


@pytest.fixture(scope="session")
def missing():
    """Ends a test that lacks a package, a program or a device. CI must have them all."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def need(missing):
    def module(name):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            return missing(f"{error.name} is needed")

    return module


@pytest.fixture
def registries():
    with undone_afterwards():
        yield
