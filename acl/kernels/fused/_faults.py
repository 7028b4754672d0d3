"""The faults that fused kernels look for, and what the user is told of each."""

from collections.abc import Collection

from acl.codegen import Sampler, TemplateWriter, Vector, keep_lanes
from acl.core import DataType, Fault, is_fixed
from acl.graph import Concat, Elementwise, Gather, Node, Pad, Require, Slide, Viewed


def flag_lanes(writer: TemplateWriter, name: str, failed: Vector, at: Sampler, fault: Fault) -> None:
    """Note a fault if a lane of `failed` is not 0. Those outside the tensor hold junk, so do not count."""
    if failed.width == 1:
        inside = [f"{at.coordinates[at.axis]} < {at.limit}"] if at.limit else []
        writer.flag(fault, failed.name, *at.guards, *inside)
        return
    if at.limit is not None:
        count = f"{at.limit} - ({at.coordinates[at.axis]})"
        failed = writer.declare(
            name, failed.dtype, failed.width, keep_lanes(failed, failed.width, count, "0")
        )
    writer.flag(fault, f"any({failed.name} != ({failed.type})0)", *at.guards)


def overflowing(writer: TemplateWriter, name: str, value: Vector) -> Vector:
    """The lanes that are finite, and would not be as float16."""
    size = f"fabs({value.name})"
    return writer.declare(name, DataType.INT32, value.width, f"({size} >= 65520.0f) & ({size} <= FLT_MAX)")


def can_overflow(node: Node, members: Collection[Node]) -> bool:
    """False for a value that the kernel only moves, or averages, from float16 in memory."""
    stack = [node]
    while stack:
        each = stack.pop()
        if isinstance(each, Gather) and each in members:
            stack += [each.inputs[0], *each.inputs[2:]]
        elif isinstance(each, Viewed) or (each in members and _only_moves(each)):
            stack += each.inputs
        elif each in members or each.dtype is not DataType.FLOAT16 or abs(getattr(each, "value", 0)) > 65504:
            return True
    return False


def _only_moves(node: Node) -> bool:
    if isinstance(node, Elementwise):
        return node.formula == "copy"
    return isinstance(node, Pad | Concat) or (isinstance(node, Slide) and node.kind != "weighted")


def overflow_fault(node: Node, members: Collection[Node]) -> Fault:
    """It names all that the kernel computes on the way, since it rounds only at the end."""
    found, stack = {node}, list(node.inputs)
    while stack:
        if ((each := stack.pop()) in members or isinstance(each, Viewed)) and each not in found:
            found.add(each)
            stack += each.inputs
    ordered = sorted((each for each in found if each in members), key=lambda each: each.serial)
    names = list(dict.fromkeys(each.origin for each in ordered if each.origin))
    return Fault(
        "range",
        f"a value passes 65,504, the limit of f16, in the node{'s' * (len(names) > 1)} "
        f"{', '.join(map(repr, names))}; name {'them' if len(names) > 1 else 'it'} in keep_f32 "
        "(--keep-f32), or run the model in f32",
    )


def index_fault(node: Node, extent: int) -> Fault:
    advice = (
        "" if node.origin or not isinstance(node, Gather) else "; pass fill= to have a value there instead"
    )
    axis = f"an axis of length {extent}" if is_fixed(extent) else "its axis"
    return Fault("index", f"{_title(node)}: an index is out of range for {axis}{advice}")


def required_fault(node: Require) -> Fault:
    return Fault("range", f"{_title(node)}: {node.message}")


def _title(node: Node) -> str:
    return f"the node {node.origin!r}" if node.origin else node.label
