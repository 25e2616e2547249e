"""caffe2.python.dyndep."""


def InitOpsLibrary(name: str, trigger_lazy: bool = True) -> None:
    """Loads nothing. A net that needs an operator which is not built in is refused by name."""
