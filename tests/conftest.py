import pytest
from graphs import reseed
from registrations import undone_afterwards


def pytest_collectstart():
    reseed()


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.scope != "function":
        reseed()


@pytest.fixture(autouse=True)
def fresh_start():
    reseed()


@pytest.fixture
def registries():
    with undone_afterwards():
        yield
