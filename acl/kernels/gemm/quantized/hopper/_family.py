"""The `quantized-hopper` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import read_template
from acl.core import FLOATS, PANEL_ROWS, DataType, DeviceInfo, Format, ceil_div, lesser, panel_bytes, present
from acl.kernels._family import one_of
from acl.kernels._rates import Rates
from acl.kernels.decoding import field_bytes
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import TENSOR_CORE_SPREAD, GemmConfig
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.hopper import (
    LOCAL_MEMORY,
    MAP_BYTES,
    PTX_TARGET,
    TensorMap,
    declare_maps,
    device_objections,
    wgmma_operands,
    write_maps,
)
from acl.kernels.gemm.quantized._family import PanelFamily, pair_functions, panel_tags, weights_of

_DEPTH = 64  # of a stage
_SPARE_BYTES = 1280  # for alignment and barriers
# The blocks worth having, with the share of the tensor cores' speed that each reaches.
_BLOCKS = {
    (256, 128): 1.0,
    (192, 128): 0.97,
    (128, 192): 0.82,
    (128, 128): 0.8,
    (64, 256): 0.7,
    (64, 128): 0.62,
}


@dataclass(frozen=True)
class QuantizedHopperConfig(GemmConfig):
    """block_m x block_n to a work-group, with at most `stages` steps of 64 of k in flight.

    k is shared among `split_k` work-groups; 0 means as many as it takes to fill the device.
    """

    family = "quantized-hopper"
    block_m: int = 256
    block_n: int = 128
    stages: int = 6
    split_k: int = 0


class QuantizedHopperFamily(PanelFamily[QuantizedHopperConfig]):
    config_type = QuantizedHopperConfig
    trial = "hopper"

    def objections(self, config: QuantizedHopperConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if dtype is DataType.FLOAT32:
            yield "it multiplies f16 and bf16, not f32"
        yield from device_objections(device)
        yield from one_of(config, block_m=(32, 64, 128, 192, 256), block_n=(64, 128, 192, 256))
        yield from one_of(config, stages=range(2, 13))
        if config.block_m * config.block_n > 256 * 128:
            yield "its sums do not fit in the registers"

    def declines(
        self, problem: GemmProblem, config: QuantizedHopperConfig, device: DeviceInfo
    ) -> Iterator[str]:
        yield from super().declines(problem, config, device)
        block = weights_of(problem).format.block
        if problem.left_transposed or problem.k % _DEPTH or (block > _DEPTH and block % _DEPTH):
            yield f"it needs a left matrix that is not transposed, and k and blocks in steps of {_DEPTH}"

    def default(self, problem: GemmProblem, device: DeviceInfo) -> QuantizedHopperConfig:
        configs = [QuantizedHopperConfig(*block) for block in _BLOCKS]
        return min(configs, key=lambda each: self.cost(problem, each, device))

    def search_space(self, device: DeviceInfo) -> Iterator[QuantizedHopperConfig]:
        for block, split_k in product(_BLOCKS, (0, 1)):
            yield QuantizedHopperConfig(*block, split_k=split_k)

    def tile(self, config: QuantizedHopperConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.block_m, config.block_n

    def cost(self, problem: GemmProblem, config: QuantizedHopperConfig, device: DeviceInfo) -> float:
        m, n, k, batches = map(present, (problem.m, problem.n, problem.k, problem.batches))
        block, units, rates = self.tile(config, device), device.compute_units, Rates.of(device)
        jobs = max(1, batches * ceil_div(m, block[0]) * ceil_div(n, block[1]))
        parts = config.split_k or max(1, min(units // jobs, k // 256))
        work = (
            ceil_div(jobs * parts, units) * units * block[0] * block[1] * k / parts / _BLOCKS.get(block, 0.5)
        )
        joining = rates.seconds(8 * parts * batches * m * n, 0) if parts > 1 else 0
        return joining + rates.seconds(problem.traffic, rates.product_operations(work, problem.dtype))

    def build(self, builder: GemmBuilder, config: QuantizedHopperConfig) -> None:
        m, n, k, batch = builder.problem.m, builder.problem.n, builder.problem.k, builder.problem.batch
        if not TensorMap(builder.problem.a, batch, m, k).is_possible:
            builder.align("a")
        problem = builder.problem
        left, format = TensorMap(problem.a, batch, m, k, config.block_m), weights_of(problem).format
        jobs = problem.batches * ceil_div(m, config.block_m) * ceil_div(n, config.block_n)
        split = builder.split(
            config.split_k or builder.parts_to_fill(jobs, 1, 256), _DEPTH, TENSOR_CORE_SPREAD
        )
        jobs *= split.parts
        builder.state["maps"] = MAP_BYTES
        builder.launches.append(write_maps([left]))

        writer = GemmWriter(problem, split)
        writer.integers(jobs=jobs)
        declare_maps(writer, [left], None)
        loaders = 128 if config.block_m > 128 and config.block_n == 128 else 32
        piece_bytes = panel_bytes(format, _DEPTH)
        stage_bytes = 2 * _DEPTH * config.block_m + config.block_n // PANEL_ROWS * piece_bytes
        tags: dict[str, str | int] = {
            **vars(config),
            **panel_tags(writer, 2, builder.device, "local"),
            **wgmma_operands("sum", config.block_m // 2, "{{{}, {}, {}, {}}}, {}"),
            "stages": min(config.stages, (LOCAL_MEMORY - _SPARE_BYTES) // stage_bytes),
            "loaders": loaders,
            "piece_bytes": piece_bytes,
            "type": FLOATS[problem.dtype],
            "ptx": read_template("acl.kernels.gemm.hopper", "ptx.cl"),
            "locate": read_template("acl.kernels.gemm.hopper", "locate.cl").rstrip(),
            "pairs": pair_functions(problem),
            "left_box": left.box(writer, writer.batch, "row", "depth"),
            "load_piece": "\n".join(_piece_loads(format)),
            "epilogue": writer.epilogue(2),
        }
        groups = lesser(jobs, builder.device.compute_units)
        launch = writer.launch(__package__, "quantized_hopper", groups, 2 * config.block_n + loaders, tags)
        builder.launches.append(replace(launch, ptx_target=PTX_TARGET))


def _piece_loads(format: Format) -> Iterator[str]:
    """Statements that copy what a panel at `source` has for 64 columns from `depth` on, to `target`."""
    column = PANEL_ROWS * format.bits // 8
    yield f"load_bytes(target, source + (size_t)depth * {column}, {_DEPTH * column}, filled);"
    place, passed = _DEPTH * column, f"(size_t)k * {column}"
    for field in format.fields:
        each = PANEL_ROWS * field.dtype.itemsize
        first, count = (
            f" + (size_t)(depth / {field.span}) * {each}" * bool(field.span),
            field.count(_DEPTH) * each,
        )
        yield f"source += {passed};"
        yield f"load_bytes(target + {place}, source{first}, {count}, filled);"
        place, passed = place + count, field_bytes(field, "k")
