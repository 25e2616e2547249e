"""Whole numbers, rounded up. The CPU's kernels compile these in."""


def ceil_div(a: int, b: int) -> int:
    """For positive `b`."""
    return (a + b - 1) // b


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple
