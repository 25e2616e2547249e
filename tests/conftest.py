import pytest
from registrations import undone_afterwards


@pytest.fixture
def registries():
    with undone_afterwards():
        yield
