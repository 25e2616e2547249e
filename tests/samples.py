"""Leave most of an exhaustive table of cases to CI."""

import pytest


def sampled(cases, every):
    """Parameters for a test: the first and every so-manieth after it, and the others marked `slow`."""
    return [
        pytest.param(*(case if type(case) is tuple else [case]), marks=[pytest.mark.slow] if at % every else [])
        for at, case in enumerate(cases)
    ]
