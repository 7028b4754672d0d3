"""The kernel of a group with no product and no reduction."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from acl.codegen import Sampler, TemplateWriter
from acl.core import (
    DataType,
    DeviceInfo,
    Launch,
    Recipe,
    bounds,
    dense_strides,
    element_strides,
    is_multiple,
    merge_axes,
    present,
)
from acl.graph import (
    Chain,
    Elementwise,
    Group,
    Node,
    Permute,
    Positions,
    Reduce,
    Reshape,
    Scalar,
    Scatter,
    Shape,
    Viewed,
    join,
)
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes
from acl.kernels._rates import Rates
from acl.kernels.elementwise._map import for_each_element
from acl.kernels.fused import Emitter, GroupProblem, Place, Tensors

CPU_SHORT = 4  # a CPU runs its vectors across lines no longer than this, even though that needs strides


@dataclass(frozen=True)
class MapConfig(KernelConfig):
    family = "map"


class MapFamily(Family[GroupProblem, MapConfig]):
    config_type, suits = MapConfig, "any"

    def objections(self, config: MapConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        return iter(())

    def search_space(self, device: DeviceInfo) -> Iterator[MapConfig]:
        yield MapConfig()

    def cost(self, problem: GroupProblem, config: MapConfig, device: DeviceInfo) -> float:
        return Rates.of(device).seconds(2 * present(problem.group.root.size) * problem.itemsize, 0)

    def generate(self, problem: GroupProblem, config: MapConfig, device: DeviceInfo) -> Recipes:
        return Recipes(Recipe((map_launch(problem.group, problem.tensors, device),)))


def map_launch(group: Group, tensors: Tensors, device: DeviceInfo) -> Launch:
    shape = group.root.shape
    # Walk in the order of the result's memory.
    strides = (
        dense_strides(shape)
        if isinstance(group.root, Scatter)
        else tensors.homes[group.root].descriptor.strides
    )
    order = Permute(shape, tuple(sorted(range(len(shape)), key=lambda axis: -abs(present(strides[axis])))))
    stores = [(node, join(group.members[node], join((order,), ()))) for node in group.stored]
    space = merged(order.shape, strides_met(group, tensors, stores, stores))
    flatten = join((Reshape(order.shape, space),), ())
    if (
        device.is_cpu
        and not group.has_window
        and len(space) > 1
        and is_short(space[-1], CPU_SHORT, space[-2])
    ):
        turn = Permute(space, (*range(len(space) - 2), len(space) - 1, len(space) - 2))
        space, flatten = turn.shape, join(flatten, (turn,))

    def body(writer: TemplateWriter, at: Sampler) -> None:
        emitter = Emitter(writer, group, tensors, device)
        places = [(node, Place(at, join(views, flatten))) for node, views in stores]
        for node, place in places:
            emitter.value(node, place)
        for node, place in places:
            emitter.store(node, place)

    # A window's index arithmetic is paid for each vector, so wider ones pay.
    registers = 2 if group.has_window and is_multiple(space[-1], 16) else 1
    return for_each_element("fused", space, GroupProblem(group, tensors).itemsize, device, body, registers)


def is_short(length: int, most: int, lines: int) -> bool:
    """Whether lines are so short, and so many, that vectors should run across them."""
    return bounds(length)[1] <= most < present(lines) // 8


def merged(shape: Shape, layouts: Iterable[Sequence[int] | None]) -> Shape:
    """The shape with its axes joined as far as all the layouts allow. None stands for index arithmetic."""
    apart = dense_strides([extent + 1 for extent in shape])
    return merge_axes(shape, [apart if each is None else each for each in layouts])[0] or (1,)


def strides_met(
    group: Group, tensors: Tensors, values: Iterable[tuple[Node, Chain]], stores: Iterable[tuple[Node, Chain]]
) -> Iterator[tuple[int, ...] | None]:
    """The strides, over the kernel's space, of each tensor that is read for `values` or written."""
    touched, seen, stack = list(stores), set(), list(values)
    while stack:
        node, views = each = stack.pop()
        if isinstance(node, Positions):
            yield None
        if each in seen or isinstance(node, Scalar):
            continue
        seen.add(each)
        if isinstance(node, Viewed) and (node in group.members or node not in tensors.homes):
            stack.append((node.inputs[0], join((node.view,), views)))
        elif node not in group.members:
            touched.append(each)
        elif isinstance(node, Elementwise):
            stack += [(source, views) for source in node.inputs]
        elif not isinstance(node, Reduce):
            yield None
    for node, views in touched:
        memory = None if isinstance(node, Scatter) else tensors.homes[node].viewed(views)
        yield None if memory is None else element_strides(memory.descriptor)
