"""From the `device` option to back ends. A warm start checks the option, and opens none."""
