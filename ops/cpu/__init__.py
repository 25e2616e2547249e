"""The CPU back end: numba kernels, run from a native table of launches.

Importing this package imports none of it, since a kept plan needs only the table.
"""
