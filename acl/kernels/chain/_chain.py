"""Makes one launch of several; see chain.cl."""

from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from struct import pack

from acl.codegen import INLINE, fill_template, read_template
from acl.core import (
    Argument,
    DeviceInfo,
    Joined,
    Launch,
    Pointer,
    Recipe,
    Size,
    StatusWord,
    argument_offsets,
    is_fixed,
    present,
)
from acl.kernels.chain._stage import as_stage, starts_early
from acl.kernels.elementwise import counters

_COUNTERS = "chain_counters"
_ITEMS_WITH_ALL_REGISTERS = 256  # that a compute unit holds


def chain_state(device: DeviceInfo) -> Recipe:
    """What all the chains of one recipe need, once."""
    zero, state = counters(_COUNTERS, 64, device)  # see chain.cl
    return Recipe((zero,), state=(state,))


def chain_of(levels: Sequence[Sequence[Launch]], scratch: Collection[str], device: DeviceInfo) -> Launch:
    """The launches of a level need nothing of each other.

    The buffers named in `scratch` lie in one allocation, so are one argument.
    """
    launches = [launch for level in levels for launch in level]
    firsts = [0, 0, *accumulate(map(len, levels[:-1]))]
    turns = [
        f"TURN({_start(before)}, {_start(first)}, {int(first == firsts[-1])})"
        for level, (before, first) in zip(levels, pairwise(firsts), strict=True)
        for _ in level
    ]
    size, first_scratch = max(launch.work_group_size for launch in launches), None
    stages: dict[object, tuple[int, str]] = {}
    buffers: dict[Argument, str] = {}
    numbers: list[Argument] = []
    fields, calls = [], []
    for place, launch in enumerate(launches):
        if launch.program not in stages:
            stages[launch.program] = len(stages), as_stage(launch, len(stages))
        stage, start = stages[launch.program][0], _start(place)
        passed = [
            f"ticket - {start}",
            f"given.ends[{place}] - {start}",
            turns[place],
            f"&storage->of_{stage}",
        ]
        calls.append(f"{'} else ' * bool(place)}if (ticket < given.ends[{place}]) {{")
        if launch.work_group_size < size:
            calls.append(f"    if (get_local_id(0) >= {launch.work_group_size}) return;")
        pointers, own = _parted(launch.arguments)
        for each in pointers:
            if isinstance(each, Pointer) and each.buffer in scratch:
                each = first_scratch = first_scratch or each
            passed.append(buffers.setdefault(each, f"buffer_{len(buffers)}"))
        if own:
            fields.append(f"given_numbers_{stage} for_{place} __attribute__((aligned(8)));")
            calls.append(f"    given_numbers_{stage} numbers = given.for_{place};")
            calls += ["    numbers.status_slot = given.status_slot;"] * (StatusWord.SLOT in own)
            passed.append("numbers")
            numbers += [bytes(4) if each is StatusWord.SLOT else each for each in own]  # it changes every run
            numbers += [bytes(4)] * (argument_offsets([*own, b"\0"])[-2] % 8 // 4)
        calls.append(f"    stage_{stage}({', '.join(passed)});")

    ends = list(accumulate(launch.work_groups for launch in launches))
    numbers += [pack("I", end) if is_fixed(end) else Size("I", end) for end in ends]
    numbers.append(StatusWord.SLOT if StatusWord.TABLE in buffers else bytes(4))
    numbers += [bytes(4)] * (len(ends) % 2 == 0)
    # A stage gains by its early start only if all its work-groups are resident. Fewer registers make room for
    # them, but would make stages such as `panel` spill.
    most_items = size * max((present(each.work_groups) for each in launches if starts_early(each)), default=0)
    is_crowded = not device.is_cpu and size <= _ITEMS_WITH_ALL_REGISTERS < most_items / device.compute_units
    tags: dict[str, str | int] = {
        "stages": "\n\n".join(source for _, source in stages.values()),
        "count": len(launches),
        "last_level": _start(firsts[-1]),
        "inline": INLINE,
        "names": ", ".join(buffers.values()),
        "work_group_size": size,
        "is_crowded": is_crowded,
        "fields": "\n".join(fields),
        "buffers": "\n".join(f"global void *{name}," for name in buffers.values()),
        "members": "\n".join(f"storage_{stage} of_{stage};" for stage in range(len(stages))),
        "calls": "\n".join([*calls, "}"]),
    }
    source = fill_template(read_template(__package__, "chain_cpu.cl" if device.is_cpu else "chain.cl"), tags)
    arguments = Pointer(_COUNTERS), *buffers, Joined.REST, *numbers
    groups = device.compute_units if device.is_cpu else ends[-1]
    return Launch("chain", source, groups, size, arguments, options="-cl-nv-maxrregcount=128" * is_crowded)


def _start(place: int) -> str:
    """The first ticket of a stage."""
    return f"given.ends[{place - 1}]" if place else "0"


def _parted(arguments: tuple[Argument, ...]) -> tuple[Sequence[Argument], Sequence[Argument]]:
    """The buffers, and the numbers."""
    at = arguments.index(Joined.REST) if Joined.REST in arguments else len(arguments)
    return arguments[:at], arguments[at + 1 :]
