"""All the steps of an LSTM, a GRU or a plain RNN in one launch; see the template."""

from collections.abc import Sequence

from acl.codegen import Vector, expression, register_type
from acl.core import DataType, Recipe, ceil_div, common_factor, power_of_two, present
from acl.kernels.elementwise import cpu_vector_width
from acl.kernels.routines._call import Call, RoutineWriter

_F32 = DataType.FLOAT32
_OWN = {  # activations that acl has nowhere else
    "THRESHOLDED_RELU": "x > alpha ? x : (values)0",
    "HARD_SIGMOID": "clamp(alpha * x + beta, 0.0f, 1.0f)",
    "SOFTSIGN": "x / (1.0f + fabs(x))",
}


def recur(
    call: Call,
    *,
    cell: str,
    backwards: Sequence[bool],
    activations: Sequence[Sequence[tuple[str, float, float]]],
    clip: float,
    couples: bool,
) -> Recipe:
    """`activations` has, for each direction, the name, alpha and beta of each of the cell's functions."""
    given, weights, first, lengths, extras = call.inputs
    (steps, batch, directions, columns), size = call.shapes[0], call.shape[3]
    width = common_factor(size, cpu_vector_width(call.device)) if call.device.is_cpu else 1
    # A CPU keeps several vectors of sums in registers, so that their chains of additions overlap.
    block = common_factor(size * (4 if cell == "LSTM" else 1) // width, 8) if call.device.is_cpu else 1
    writer = RoutineWriter(steps=steps, batch=batch, size=size, columns=columns)
    writer.variables.scalar("backwards", "int", sum(each << place for place, each in enumerate(backwards)))
    writer.variables.scalar("bound", "float", clip)
    tags: dict[str, str | int] = {
        "cell": cell,
        "width": width,
        "block": block,
        "couples": couples,
        "unrolled": 1 if call.device.is_cpu else 16,
        "vector": register_type(_F32, width),
        "memory": writer.scratch("cells", "float"),
        "load_length": writer.read("length", lengths, "sample"),
        "load_given": writer.read("ahead", given, "time", "sample", "direction", "at", width=width),
        "load_weight": writer.read("weight", weights, "direction", "from", "at", width=width),
        "load_first": writer.read("value", first, "part", "direction", "sample", "unit", width=width),
        "load_extra": writer.read("extra", extras, "direction", "part", "unit", width=width),
        "store": writer.write("value", call.out, "time", "direction", "sample", "unit", width=width),
    }
    for name, place in zip("fgh", (0, 1, 2), strict=True):
        tags[name] = _function(writer, name, [each[min(place, len(each) - 1)] for each in activations], width)
    items = call.items(min(512, max(32, power_of_two(ceil_div(present(columns), width)))))
    launch = writer.launch("recur", tags, directions * batch, items)
    return Recipe((launch,), (("cells", 4 * directions * batch * (3 * size + columns)),))


def _function(
    writer: RoutineWriter, name: str, choices: Sequence[tuple[str, float, float]], width: int
) -> str:
    """An expression in `x`, for either direction."""
    texts = []
    for direction, (formula, *numbers) in enumerate(choices):
        alpha, beta = (
            writer.variables.scalar(f"{name}{direction}_{each}", "float", number)
            for each, number in zip(("alpha", "beta"), numbers, strict=True)
        )
        vectors = [Vector("x", _F32, width), Vector(alpha, _F32, 1), Vector(beta, _F32, 1)]
        own = _OWN.get(formula, "").replace("alpha", alpha).replace("beta", beta)
        texts.append(f"({own or expression(formula, _F32, vectors)})")
    return texts[0] if texts[0] == texts[-1] else f"(direction ? {texts[1]} : {texts[0]})"
