"""What every entry point that configures an operator ends with."""

from collections.abc import Callable

from acl import InvalidArgumentError, IOperator, UnsupportedConfigError

from ._ffi import Pointer, drivers_may_load, is_validate_marker
from ._handles import operators


def create_operator(out: Pointer, make: Callable[[], IOperator]) -> None:
    """Give the host an operator, or in validate mode only the verdict. Read C arguments beforehand."""
    if not is_validate_marker(out):
        with drivers_may_load():
            operators.create(out, make)
        return
    try:
        with drivers_may_load():
            make().close()
    except InvalidArgumentError as error:
        raise UnsupportedConfigError(str(error)) from None
