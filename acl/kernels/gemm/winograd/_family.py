"""The `winograd` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from acl.codegen import LONGEST_RUN, Sampler, TemplateWriter, wide_divide
from acl.core import DataType, DeviceInfo, ceil_div, even_step, is_fixed, is_multiple, round_up
from acl.graph import Window
from acl.kernels._family import fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.elementwise import cpu_vector_width
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import GemmWriter, Split
from acl.kernels.gemm.cpu import micro_kernel, pack_panels, register_tiles, task_size
from acl.kernels.gemm.winograd._terms import terms

_MOST_TAPS = 11
_LONGEST_K = 16 * LONGEST_RUN
# What the transforms of weights, pixels and sums cost, as more tiles, columns and channels to multiply.
_MORE_TILES, _MORE_COLUMNS, _MORE_CHANNELS = 4, 8, 8


@dataclass(frozen=True)
class WinogradConfig(GemmConfig):
    """As `CpuConfig`, but m counts tiles of pixels, and k channels.

    Blocks shrink where the window is wide, to fit the device.
    """

    family = "winograd"
    m0: int = 6
    vectors: int = 2
    block_m: int = 24
    block_n: int = 32
    block_k: int = 16


@dataclass(frozen=True)
class _Tiling:
    """Pairs are (y, x). A window of one column is turned, so that x always has several taps."""

    window: Window
    turned: bool

    @classmethod
    def of(cls, problem: GemmProblem) -> "_Tiling":
        window = problem.window
        assert window is not None
        if window.taps[1] > 1:
            return cls(window, False)
        pairs = {name: getattr(window, name)[::-1] for name in ("image", "result", "taps", "before")}
        return cls(replace(window, **pairs), True)

    @property
    def height(self) -> int:
        """Of a tile, whose width is 2."""
        return min(self.window.taps[0], 2)

    @property
    def counts(self) -> tuple[int, int]:
        return ceil_div(self.window.result[0], self.height), ceil_div(self.window.result[1], 2)

    def products(self, problem: GemmProblem) -> GemmProblem:
        """With a row for each tile, and a depth for each term and channel."""
        window, (down, across) = self.window, self.counts
        images = problem.m // (window.result[0] * window.result[1])
        depth = len(terms(window.taps[0])) * len(terms(window.taps[1])) * window.channels
        return replace(problem, m=images * down * across, k=depth)


class WinogradFamily(GemmFamily[WinogradConfig]):
    config_type = WinogradConfig
    suits = "cpu"
    packs_right = True
    is_specialist = True

    def objections(self, config: WinogradConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        sizes = range(1, 4097)
        yield from one_of(
            config, m0=range(1, 25), vectors=range(1, 9), block_m=sizes, block_n=sizes, block_k=sizes
        )
        yield from fits(device, 1, _local_memory(config, (3, 3), device))

    def declines(self, problem: GemmProblem, config: WinogradConfig, device: DeviceInfo) -> Iterator[str]:
        window = problem.window
        if window is None or window.stride != (1, 1) or window.dilation != (1, 1):
            yield "it takes only convolutions with a stride and a dilation of 1"
        elif not is_fixed(problem.k, *window.taps) or problem.k > _LONGEST_K:
            yield f"it takes only windows of a fixed size, with up to {_LONGEST_K} weights"
        elif not 1 < max(window.taps) <= _MOST_TAPS:
            yield f"it takes only windows whose longer side has 2 to {_MOST_TAPS} taps"
        else:
            taps = _Tiling.of(problem).window.taps
            yield from fits(device, 1, _local_memory(_shrunk(config, taps, device), taps, device))

    def search_space(self, device: DeviceInfo) -> Iterator[WinogradConfig]:
        yield WinogradConfig()
        for tile, *blocks in product(register_tiles(device), (48, 96), (64, 128), (64, 128)):
            yield WinogradConfig(*tile, *blocks)

    def default(self, problem: GemmProblem, device: DeviceInfo) -> WinogradConfig:
        def padding(tile: tuple[int, int]) -> int:
            return -problem.typical.n % (tile[1] * cpu_vector_width(device))

        config = WinogradConfig(*min(register_tiles(device), key=padding), 96, 128, 64)
        return self.fitted(config, device)

    def fitted(self, config: WinogradConfig, device: DeviceInfo) -> WinogradConfig:
        return _shrunk(config, (3, 3), device)

    def tile(self, config: WinogradConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.vectors * cpu_vector_width(device)

    def cost(self, problem: GemmProblem, config: WinogradConfig, device: DeviceInfo) -> float:
        tiling = _Tiling.of(problem)
        work, channels = tiling.products(problem).typical, max(tiling.window.channels, 1)
        columns = round_up(work.n, self.tile(config, device)[1])
        # Pixels whose channels lie apart are read one float at a time.
        reading = _MORE_COLUMNS * (1 if problem.a.strides[-1] == 1 else cpu_vector_width(device))
        operations = work.batches * (work.m + _MORE_TILES) * (columns + reading) * work.k
        return Rates.of(device).seconds(problem.traffic, operations * (1 + _MORE_CHANNELS / channels))

    def build(self, builder: GemmBuilder, config: WinogradConfig) -> None:
        problem, device = builder.problem, builder.device
        tiling, width = _Tiling.of(problem), cpu_vector_width(device)
        window, work, n0 = tiling.window, tiling.products(problem), config.vectors * width
        block_m, block_n, block_k = _blocks(_shrunk(config, window.taps, device), width)
        overhead = _MORE_TILES, _MORE_COLUMNS
        tiles, columns = task_size(work, (config.m0, n0), (block_m, block_n), overhead, device)

        def by_channel(writer: TemplateWriter, depth: str) -> str:
            taps = writer.variables.scalar("taps", "int", window.taps[0] * window.taps[1])
            channels = writer.variables.scalar("channels", "int", window.channels)
            return f"{depth} % {taps} * {channels} + {depth} / {taps}"

        panels = pack_panels(builder, n0, by_channel)
        writer = GemmWriter(problem, Split(1, problem.k))
        writer.integers(tiles=work.m, task_tiles=tiles, task_columns=columns, channels=window.channels)
        writer.integers(step_channels=even_step(window.channels, block_k, width))
        for name in ("image", "result", "before"):
            writer.integers(**dict(zip((f"{name}_y", f"{name}_x"), getattr(window, name), strict=True)))
        wide_divide(writer, "tile", "tiles_x", tiling.counts[1], "tile_line", "tile_x")
        wide_divide(writer, "tile_line", "tiles_y", tiling.counts[0], "image", "tile_y")
        locate_tile = writer.fragment()

        def load_pixel(count: int) -> str:
            at = (*writer.batch, "image", *("xy" if tiling.turned else "yx"), "channel")
            limit = None if is_multiple(window.channels, count) else "channels"
            writer.load("pixel", problem.a, Sampler(at, count, limit=limit))
            return writer.fragment()

        tags: dict[str, str | int] = {
            **micro_kernel(writer, width, config.m0, config.vectors),
            "locate_tile": locate_tile,
            "load_pixel": load_pixel(width),
            "load_one": load_pixel(1),
            "panel_address": writer.variables.address(
                panels, (*writer.batch, "first_column / N0 + panel", "0", "0")
            ),
            "epilogue": writer.epilogue(width),
            "epilogue_inside": writer.epilogue_inside(width),
            "turned": tiling.turned,
        }
        tags |= {"block_m": block_m, "block_n": block_n, "block_k": block_k}
        for axis, taps in zip("yx", window.taps, strict=True):
            tags |= {f"taps_{axis}": taps, f"terms_{axis}": ",\n".join(map(str, terms(taps)))}
        tasks = problem.batches * ceil_div(work.m, tiles) * ceil_div(problem.n, columns)
        builder.launches.append(writer.launch(__package__, "winograd", tasks, 1, tags))


def _blocks(config: WinogradConfig, width: int) -> tuple[int, int, int]:
    n0 = config.vectors * width
    return round_up(config.block_m, config.m0), round_up(config.block_n, n0), round_up(config.block_k, width)


def _local_memory(config: WinogradConfig, taps: tuple[int, int], device: DeviceInfo) -> int:
    width = cpu_vector_width(device)
    (tiles, columns, channels), n0 = _blocks(config, width), config.vectors * width
    sums = 2 * min(taps[0], 2) * tiles * columns
    return 4 * (sums + len(terms(taps[1])) * ((tiles + n0) * channels + config.m0 * n0))


def _shrunk(config: WinogradConfig, taps: tuple[int, int], device: DeviceInfo) -> WinogradConfig:
    while _local_memory(config, taps, device) > device.local_memory:
        longest = max(("block_n", "block_m", "block_k"), key=partial(getattr, config))
        if getattr(config, longest) == 1:
            break
        config = replace(config, **{longest: getattr(config, longest) // 2})
    return config
