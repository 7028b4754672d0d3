"""A merge sort that drops what cannot be among the first k; see the two templates."""

from acl.codegen import register_type
from acl.core import FLOATS, DataType, Launch, Recipe, bounds, ceil_div, lesser, renamed, typical
from acl.kernels.routines._call import Call, RoutineWriter

_PARTS = ("", "_counts")
_RUN = 16  # elements that a work item sorts by insertion, or that it takes from a merge
_CPU_RUN, _FEW = 1024, 32  # on a CPU, and the greatest k for which insertion takes so many


def order(call: Call, *, descending: bool) -> Recipe:
    """The inputs are (rows, length), and perhaps a floor of shape (1,). The result is (rows, k), of int32.

    It has the places of a row's elements in their order; equal ones keep theirs, and NaN is the greatest.
    Given a floor, only the elements above it take part, and -1 follows the last of them.
    """
    (rows, length), k = call.shapes[0], call.shape[1]
    typical(length)  # the launches are enough for the longest row of its band
    run = _CPU_RUN if call.device.is_cpu and bounds(k)[1] <= _FEW else _RUN
    entry = "ulong2" if call.inputs[0].dtype.itemsize == 8 else "ulong"
    runs = ceil_div(length, run)
    launches, sides = [_first(call, run, entry, descending)], ["even", "odd"]
    while run < bounds(length)[1]:
        launches.append(_merge(call, run, entry, *sides))
        run, sides = 2 * run, sides[::-1]
    writer = RoutineWriter(length=length, k=k)
    tags = _sides(writer, entry, source=sides[0])
    tags["store"] = writer.write("place", call.out, "row", "rank")
    launches.append(writer.spread("sort_places", tags, rows * k, call))
    sizes = {"": rows * length * (16 if entry == "ulong2" else 8), "_counts": rows * runs * 4}
    used = ["even", "odd"][: len(launches) - 1]
    return Recipe(
        tuple(launches), tuple((side + part, size) for side in used for part, size in sizes.items())
    )


def _sides(writer: RoutineWriter, entry: str, **sides: str) -> dict[str, str | int]:
    tags: dict[str, str | int] = {"entry": entry, "wide": entry == "ulong2"}
    for role, name in sides.items():
        tags |= {role: writer.scratch(name, entry), f"{role}_counts": writer.scratch(f"{name}_counts", "int")}
    return tags


def _key(dtype: DataType, descending: bool) -> str:
    """An unsigned number that rises with `value`."""
    if dtype in FLOATS:  # adding 0 makes -0 equal to it
        bits = "as_uint(value + 0.0f)"
        key = f"value != value ? 0xffffffffu : value < 0.0f ? ~{bits} : {bits} | 0x80000000u"
    elif register_type(dtype).startswith("u"):
        key = "value"
    else:
        key = "(ulong)value ^ (1ul << 63)" if dtype.itemsize == 8 else "(uint)value ^ 0x80000000u"
    return f"{'~' * descending}({'ulong' if dtype.itemsize == 8 else 'uint'})({key})"


def _first(call: Call, run: int, entry: str, descending: bool) -> Launch:
    (rows, length), (x, *floor) = call.shapes[0], call.inputs
    writer = RoutineWriter(length=length, k=call.shape[1], runs=(runs := ceil_div(length, run)))
    tags = _sides(writer, entry, target="even")
    tags |= {"run": run, "key": _key(x.dtype, descending)}
    tags["load"] = writer.read("value", x, "row", "place")
    tags["load_floor"] = writer.read("lowest", floor[0], "0") if floor else ""
    tags["takes_part"] = "value > lowest" if floor else "true"
    return writer.spread("sort_runs", tags, rows * runs, call)


def _merge(call: Call, run: int, entry: str, source: str, target: str) -> Launch:
    (rows, length), k = call.shapes[0], call.shape[1]
    step = _CPU_RUN if call.device.is_cpu else _RUN
    pairs, pieces = ceil_div(length, 2 * run), ceil_div(lesser(2 * run, k), step)
    writer = RoutineWriter(
        length=length, k=k, run=run, runs=ceil_div(length, run), pairs=pairs, pieces=pieces
    )
    tags = _sides(writer, entry, source="even", target="odd") | {"step": step}
    launch = writer.spread("sort_merge", tags, rows * pairs * pieces, call)
    roles = {"even": source, "odd": target}  # all the passes share a program
    return renamed(launch, {role + part: (name + part, 0) for role, name in roles.items() for part in _PARTS})
