"""Scripts catch RuntimeError, which is what Caffe2 raises."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ...proto.base.errors import RecaffeError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class ClassicError(RecaffeError, RuntimeError):
    """Any failure in the classic API."""


def classic_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def translating(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except ClassicError:
            raise
        except RecaffeError as error:
            raise ClassicError.like(error) from None

    return translating
