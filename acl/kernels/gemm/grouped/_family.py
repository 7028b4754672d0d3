"""The `grouped` family."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from acl.codegen import LONGEST_RUN, Operand, Sampler, register_type
from acl.core import DataType, DeviceInfo, ceil_div, common_factor, dense_strides, is_fixed, present, typical
from acl.kernels._family import fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.elementwise import copy
from acl.kernels.gemm._builder import PACKED, GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import GemmWriter, Split

_WIDEST, _MOST_PIXELS = 4, 4  # floats in one load; and pixels to a work item, past which too few are resident
_OPERATIONS = 4  # for each product, with its share of the loads and their addresses
_STEP_SECONDS = 5e-7  # for which a work item waits at each load of a tap


@dataclass(frozen=True)
class GroupedConfig(GemmConfig):
    """`m0` pixels to a work item, or with 0, as many as leave the device full. A work-group has `items`."""

    family = "grouped"
    m0: int = 0
    items: int = 128


class GroupedFamily(GemmFamily[GroupedConfig]):
    config_type = GroupedConfig
    packs_right = is_specialist = True

    def objections(self, config: GroupedConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(9), items=(16, 32, 64, 128, 256))
        yield from fits(device, config.items, 0)

    def declines(self, problem: GemmProblem, config: GroupedConfig, device: DeviceInfo) -> Iterator[str]:
        if problem.window is None or not problem.batch or not is_fixed(problem.n, problem.k, *problem.batch):
            yield "it takes only convolutions in groups"
        if problem.k > LONGEST_RUN or problem.m * problem.n * problem.batches >= 1 << 30:
            yield f"it takes up to {LONGEST_RUN} weights to a filter, and results of under 2^30 elements"

    def search_space(self, device: DeviceInfo) -> Iterator[GroupedConfig]:
        return (GroupedConfig(m0) for m0 in (0, 1, 2, 4, 8))

    def tile(self, config: GroupedConfig, device: DeviceInfo) -> tuple[int, int]:
        return 1, 1

    def cost(self, problem: GemmProblem, config: GroupedConfig, device: DeviceInfo) -> float:
        results = present(problem.m * problem.n * problem.batches)
        traffic = 2 * results * problem.dtype.itemsize
        seconds = Rates.of(device).seconds(traffic, _OPERATIONS * results * present(problem.k))
        return seconds + _STEP_SECONDS * ceil_div(present(problem.k), _WIDEST)

    def build(self, builder: GemmBuilder, config: GroupedConfig) -> None:
        problem, device = builder.problem, builder.device
        assert problem.window is not None
        (groups,), n, k = problem.batch, problem.n, problem.k
        k0, n0 = common_factor(problem.window.channels, _WIDEST), common_factor(n, 8)
        spare = typical(problem.m) * groups * (n // n0) // (Rates.of(device).items // 2)
        m0 = config.m0 or 1 << max(1, min(_MOST_PIXELS, spare)).bit_length() - 1

        shape, (apart, down, across) = (k // k0, n, groups, k0), problem.b.strides
        packed = Operand(PACKED["b"], DataType.FLOAT32, dense_strides(shape))
        source = replace(problem.b, strides=(down * k0, across, apart, down))
        builder.pack("b", copy(shape, source, packed, device), 4 * math.prod(shape))

        writer = GemmWriter(problem, Split(1, k))
        writer.integers(groups=groups)
        writer.load("right", packed, Sampler(("step", "column", "batch", "0"), k0))
        tags: dict[str, str | int] = {
            "load_right": writer.fragment(),
            "load_left": writer.load_left(k0, "k"),
            "epilogue": writer.epilogue(n0),
            "k0_floats": register_type(DataType.FLOAT32, k0),
            "n0_floats": register_type(DataType.FLOAT32, n0),
        }
        tags |= {"m0": m0, "n0": n0, "k0": k0, "items": config.items}
        work_groups = ceil_div(ceil_div(problem.m, m0) * groups * (n // n0), config.items)
        builder.launches.append(writer.launch(__package__, "gemm_grouped", work_groups, config.items, tags))
