"""The families for a group with no product and no reduction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import Sampler, TemplateWriter
from acl.core import DataType, DeviceInfo, Recipe, bounds, dense_strides, is_multiple, present
from acl.graph import Chain, Node, Permute, Reshape, Scatter, Shape, join
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes, fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.elementwise._map import for_each_element
from acl.kernels.elementwise._turn import crossing_axis, for_each_block
from acl.kernels.fused import Emitter, GroupProblem, Place, merged, strides_met

CPU_SHORT = 4  # a CPU runs its vectors across lines no longer than this, even though that needs strides
_WIDTHS, _GROUPS = (0, 1, 2, 4, 8, 16), (0, 1, 16, 32, 64, 128, 256, 512)
_STRIDED_PENALTY = 3


@dataclass(frozen=True)
class MapConfig(KernelConfig):
    """A work item takes `steps` vectors of `width` elements. A work-group has `items` of those."""

    family = "map"
    width: int = 0
    steps: int = 0
    items: int = 0


@dataclass(frozen=True)
class TurnConfig(KernelConfig):
    """A work item takes `width` rows by `width` columns. A work-group takes `down` by `along` of those."""

    family = "turn"
    width: int = 0
    down: int = 0
    along: int = 0


@dataclass(frozen=True)
class Walk:
    """The space that a kernel walks: the result in the order of its memory, with as few axes as may be."""

    shape: Shape
    stores: list[tuple[Node, Chain]]
    crossing: int | None  # the axis along which an input is dense, if that is not the last

    def body(self, problem: GroupProblem, device: DeviceInfo) -> Callable[[TemplateWriter, Sampler], None]:
        def write(writer: TemplateWriter, at: Sampler) -> None:
            emitter = Emitter(writer, problem.group, problem.tensors, device)
            emitter.store_all([(node, Place(at, views)) for node, views in self.stores])

        return write

    def viewed(self, view: Permute | Reshape) -> "Walk":
        return Walk(view.shape, [(node, join(views, join((view,), ()))) for node, views in self.stores], None)


def walk_of(problem: GroupProblem) -> Walk:
    group, tensors, shape = problem.group, problem.tensors, problem.group.root.shape
    is_scatter = isinstance(group.root, Scatter)
    strides = dense_strides(shape) if is_scatter else tensors.homes[group.root].descriptor.strides
    order = Permute(shape, tuple(sorted(range(len(shape)), key=lambda axis: -abs(present(strides[axis])))))
    walk = Walk(shape, [(node, group.members[node]) for node in group.stored], None).viewed(order)  # type: ignore[misc]
    space = merged(order.shape, layouts := list(strides_met(group, tensors, walk.stores, walk.stores)))
    walk = walk.viewed(Reshape(order.shape, space))
    if len(space) < 2 or group.has_window or all(not each or present(each[-1]) in (0, 1) for each in layouts):
        return walk
    layouts = list(strides_met(group, tensors, walk.stores, walk.stores))
    return Walk(space, walk.stores, crossing_axis(space, filter(None, layouts)))


def is_short(length: int, most: int, lines: int) -> bool:
    """Whether lines are so short, and so many, that vectors should run across them."""
    return bounds(length)[1] <= most < present(lines) // 8


class MapFamily(Family[GroupProblem, MapConfig]):
    config_type, suits = MapConfig, "any"

    def objections(self, config: MapConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, width=_WIDTHS, steps=range(4097), items=_GROUPS)
        yield from fits(device, config.items, 0)

    def search_space(self, device: DeviceInfo) -> Iterator[MapConfig]:
        sizes = ((0, 8, 16), (0, 128), (0,)) if device.is_cpu else ((0, 2, 4), (0, 2), (0, 64, 256))
        return (MapConfig(*each) for each in product(*sizes))

    def cost(self, problem: GroupProblem, config: MapConfig, device: DeviceInfo) -> float:
        penalty = 1 if problem.derived(walk_of).crossing is None else _STRIDED_PENALTY
        return Rates.of(device).seconds(problem.traffic * penalty, problem.operations)

    def generate(self, problem: GroupProblem, config: MapConfig, device: DeviceInfo) -> Recipes:
        walk, has_window = problem.derived(walk_of), problem.group.has_window
        rank = len(space := walk.shape)
        if device.is_cpu and not has_window and rank > 1 and is_short(space[-1], CPU_SHORT, space[-2]):
            walk = walk.viewed(Permute(space, (*range(rank - 2), rank - 1, rank - 2)))
        # A window's index arithmetic is paid for each vector, so wider ones pay.
        registers = 2 if has_window and is_multiple(space[-1], 16) else 1
        launch = for_each_element(
            "fused",
            walk.shape,
            problem.itemsize,
            device,
            walk.body(problem, device),
            registers,
            **vars(config),
        )
        return Recipes(Recipe((launch,)))


class TurnFamily(Family[GroupProblem, TurnConfig]):
    config_type, suits = TurnConfig, "any"

    def objections(self, config: TurnConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        sides = (0, 1, 2, 4, 8, 16, 32)
        yield from one_of(config, width=(0, 2, 4, 8), down=sides, along=sides)
        yield from fits(device, 1 if device.is_cpu else (config.down or 1) * (config.along or 1), 0)

    def declines(self, problem: GroupProblem, config: TurnConfig, device: DeviceInfo) -> Iterator[str]:
        if problem.derived(walk_of).crossing is None:
            yield "no input is read across its rows"

    def search_space(self, device: DeviceInfo) -> Iterator[TurnConfig]:
        return (TurnConfig(*each) for each in product((4, 8), (4, 8, 16), (4, 8, 16)))

    def cost(self, problem: GroupProblem, config: TurnConfig, device: DeviceInfo) -> float:
        return Rates.of(device).seconds(problem.traffic, problem.operations * 0.99)

    def generate(self, problem: GroupProblem, config: TurnConfig, device: DeviceInfo) -> Recipes:
        walk = problem.derived(walk_of)
        assert walk.crossing is not None
        body = walk.body(problem, device)
        launch = for_each_block(
            "fused", walk.shape, walk.crossing, problem.itemsize, device, body, **vars(config)
        )
        return Recipes(Recipe((launch,)))
