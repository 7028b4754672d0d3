"""The nodes that If, Loop and Scan are read as. The stages of a run do the branching and the looping."""

from acl.core import InvalidArgumentError
from acl.onnx._graph import LOOP_END, LOOP_START
from acl.onnx._operators._registry import (
    ANY,
    BOOL,
    OPERATORS,
    Definition,
    Flag,
    Ints,
    Known,
    axis_of,
    operator,
)
from acl.onnx._value import Value


@operator("If", BOOL, result=1, note="Only the branch that is taken runs")
def choose(condition: Known, then_result: Value, else_result: Value, /) -> Value:
    return then_result if condition.item() else else_result


def _start(most: str = "", condition: str = "", /, *first: str, ranks: Ints) -> None:
    """Only a signature, to check nodes by."""


def _end(counter: str, condition: str, /, *results: str, empty_shapes: tuple[Ints, ...]) -> None:
    """Likewise."""


OPERATORS[LOOP_START] = Definition(
    _start, ["int64"], lambda x: ("int64", "bool", *range(2, len(x.outputs))), None
)
OPERATORS[LOOP_END] = Definition(_end, ANY, lambda node: tuple(range(2, 2 + len(node.outputs))), None)


@operator("acl.AxisFirst")
def axis_first(x: Value, /, *, axis: int, flips: Flag) -> Value:
    axis = axis_of(axis, x.ndim)
    x = x.transpose([axis, *range(axis), *range(axis + 1, x.ndim)])
    return x.cut(0, slice(None, None, -1)) if flips else x


@operator("acl.AxisBack")
def axis_back(x: Value, /, *, axis: int, flips: Flag) -> Value:
    axis, x = axis_of(axis, x.ndim), x.cut(0, slice(None, None, -1)) if flips else x
    return x.transpose([*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])


@operator("acl.Steps", result="int64")
def steps(x: Value, /, *others: Value) -> Value:
    if any(each.shape[0] != x.shape[0] for each in others):
        raise InvalidArgumentError("the inputs that it scans must be equally long")
    return x.known(x.shape[0], object)
