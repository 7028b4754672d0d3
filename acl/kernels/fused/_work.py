"""How much work nodes and groups are, for estimates of time."""

from acl.core import present
from acl.graph import Elementwise, Group, Node, Resample, Scalar, Slide, unviewed

# In simple operations, such as an addition.
_FORMULAS = {
    **dict.fromkeys(("copy", "require", "NONE", "IDENTITY"), 0),
    **dict.fromkeys(("divide", "sqrt", "rsqrt", "SQRT", "weight"), 8),
    **dict.fromkeys(("exp", "gelu", "LOGISTIC"), 16),
    **dict.fromkeys(("log", "log1p", "expm1", "tanh", "erf", "TANH", "ELU", "quotient"), 32),
    **dict.fromkeys(("sin", "cos", "pow", "power", "fmod", "SOFT_RELU"), 64),
    **dict.fromkeys(("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"), 64),
}
TAP_OPERATIONS = 4  # two loads, a test and the arithmetic, where neighbours share nothing


def taps(node: Slide) -> int:
    return present(node.window.taps[0] * node.window.taps[1])


def operations(node: Node) -> int:
    """For one element of the node, given its inputs."""
    if isinstance(node, Elementwise):
        return _FORMULAS.get(node.formula, 1)
    if isinstance(node, Slide):
        return TAP_OPERATIONS * taps(node)
    return 16 if isinstance(node, Resample) and node.linear else 2


def stored_bytes(node: Node) -> int:
    return 0 if isinstance(node, Scalar) else present(node.size) * node.dtype.itemsize


def group_operations(group: Group) -> int:
    return sum(present(node.size) * operations(node) for node in group.members)


def group_traffic(group: Group) -> int:
    """The bytes that it reads and writes, if each moves once."""
    read = [each for node in group.members for each in node.inputs if unviewed(each)[0] not in group.members]
    least = {unviewed(each)[0]: min(stored_bytes(each), stored_bytes(unviewed(each)[0])) for each in read}
    return sum(least.values()) + sum(map(stored_bytes, group.stored))
