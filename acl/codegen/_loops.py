"""Python's `range` as a loop in OpenCL C."""

from acl.codegen._tiles import Tile, literal
from acl.codegen._values import register_type
from acl.core import DataType, InvalidArgumentError


def loop_text(counter: str, first: Tile, end: Tile, step: int) -> tuple[str, str]:
    """The loop's header, and the line, if any, that opens its body."""
    ctype, start, stop = register_type(first.dtype), first._row().name, end._row().name
    before, sign = ("<", "+") if step > 0 else (">", "-")
    if abs(step) == 1:
        return f"for ({ctype} {counter} = {start}; {counter} {before} {stop}; {counter}{sign * 2})", ""

    # A longer step past the end might leave the counter's type, so the rounds are counted instead.
    wide = DataType.UINT64 if first.dtype.itemsize == 8 else DataType.UINT32
    if abs(step) >> 8 * wide.itemsize:
        raise InvalidArgumentError(f"the step {step} is too long for a loop over {first.dtype}")
    unsigned, stride, turn = register_type(wide), literal(abs(step), wide), f"{counter}__turn"
    low, high = (start, stop) if step > 0 else (stop, start)
    turns = f"{low} < {high} ? (({unsigned}){high} - ({unsigned}){low} - 1) / {stride} + 1 : 0"
    return (
        f"for ({unsigned} {turn} = 0; {turn} < ({turns}); {turn}++)",
        f"const {ctype} {counter} = ({ctype})(({unsigned}){start} {sign} {turn} * {stride});",
    )
