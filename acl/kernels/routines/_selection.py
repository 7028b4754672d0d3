"""The routines behind running sums, compaction, scattering and non-maximum suppression."""

from acl.codegen import Vector, expression, identity, register_type
from acl.core import Recipe
from acl.kernels.routines._call import Call, RoutineWriter

_KINDS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def _arithmetic(call: Call, formula: str) -> dict[str, str | int]:
    dtype = call.out.dtype
    return {
        "type": register_type(dtype),
        "nothing": identity(_KINDS[formula], dtype),
        "combined": expression(formula, dtype, [Vector(name, dtype, 1) for name in "ab"]),
    }


def running(call: Call, *, formula: str) -> Recipe:
    """Each element of (outer, length, inner), combined with all before it along the middle axis."""
    outer, length, inner = call.shape
    writer, at = RoutineWriter(length=length, inner=inner), ("line", "place", "lane")
    tags = {"load": writer.read("b", call.inputs[0], *at), "store": writer.write("a", call.out, *at)}
    return Recipe((writer.spread("running", _arithmetic(call, formula) | tags, outer * inner, call),))


def last_places(call: Call) -> Recipe:
    """For each number below the result's length, the last place where the input vector has it, or -1."""
    (count,), (length,) = call.shapes[0], call.shape
    launches = []
    for clears, tasks in (True, length), (False, count):
        writer = RoutineWriter(length=length)
        tags: dict[str, str | int] = {"clears": clears}
        tags["load"] = "" if clears else writer.read("key", call.inputs[0], "task")
        tags["slot"] = writer.variables.address(call.out, ["task" if clears else "key"], written=True)
        launches.append(writer.spread("last_places", tags, tasks, call))
    return Recipe(tuple(launches))


def combine(call: Call, *, formula: str) -> Recipe:
    """The inputs are the data, the updates, their rows in rising order, and their places."""
    data, updates, keys, places = call.inputs
    (rows, inner), (count,) = call.shape, call.shapes[2]
    writer = RoutineWriter(inner=inner, count=count)
    tags = {
        "load_data": writer.read("old", data, "row", "lane"),
        "load_key": writer.read("key", keys, "at"),
        "load_place": writer.read("place", places, "at"),
        "load_update": writer.read("update", updates, "place", "lane"),
        "store": writer.write("result", call.out, "row", "lane"),
    }
    return Recipe((writer.spread("combine", _arithmetic(call, formula) | tags, rows * inner, call),))


def suppress(call: Call) -> Recipe:
    """The inputs are boxes (images, count, 4), their order (images, classes, count), and a limit (1,).

    The result, (images, classes, most), has the boxes that are kept, and then -1.
    """
    boxes, order, limit = call.inputs
    images, classes, most = call.shape
    writer = RoutineWriter(classes=classes, count=call.shapes[0][1], most=most)
    tags = {
        "load_limit": writer.read("limit", limit, "0"),
        "load_first": writer.read("head", order, "image", "kind", "first"),
        "load_place": writer.read("place", order, "image", "kind", "first + item"),
        "load_box": "\n".join(
            writer.read(f"side{each}", boxes, "image", "place", str(each)) for each in range(4)
        ),
        "store": writer.write("chosen", call.out, "image", "kind", "at"),
        "kept": writer.scratch("kept_boxes", "float4"),
        "overlap": "DIVIDE(float, shared, whole)",
    }
    launch = writer.launch("suppress", tags, images * classes, call.items(64))
    return Recipe((launch,), (("kept_boxes", 16 * images * classes * most),))
