"""create_context: wires the layers together."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import mlgo
from acl.core import (
    Allocator,
    ArgumentTypeError,
    ExecutionMode,
    InvalidArgumentError,
    ShapeObserver,
    Target,
    TuningMode,
    flag,
    follow_environment,
    instance,
    integer,
    lineage,
    member,
    path,
    tracing,
    warn,
)
from acl.operators import gemm
from acl.runtime import (
    ClContext,
    ClTensor,
    CpuContext,
    DeviceLike,
    Engine,
    PathLike,
    Settings,
    ending_with_python,
    open_engine,
)

_HeuristicsLike = mlgo.Heuristics | str | bytes | bytearray | memoryview
_IN_MEMORY = "<heuristics in memory>"  # stands for their path in messages


class _Arithmetic:
    def apply(self, name: str, *arguments: Any) -> Any:
        if name == "matmul" and tracing.get() is None and isinstance(arguments[0], ClTensor):
            return gemm(*arguments)
        from acl import ops  # here, so that programs which only multiply start sooner

        return getattr(ops, name)(*arguments)

    def in_place(self, name: str, x: Any, y: Any, **keywords: Any) -> Any:
        from acl.ops import in_place

        return in_place(x, name, y, **keywords)

    def assign(self, x: Any, views: Sequence[tuple[str, tuple[Any, ...]]], key: Any, value: Any) -> Any:
        from acl.ops import assign

        return assign(x, views, key, value)

    def scatter(self, x: Any, key: Any, value: Any) -> None:
        from acl.ops import scatter

        scatter(x, key, value)


def create_context(
    target: Target | str | int = Target.GPU_OCL,
    *,
    device: DeviceLike | None = None,
    kernel_config_file: PathLike | None = None,
    heuristics: _HeuristicsLike | None = None,
    ip_target: str | None = None,
    mode: ExecutionMode | str | int = ExecutionMode.FAST_RERUN,
    enable_fast_math: bool = False,
    max_compute_units: int | None = None,
    allocator: Allocator | None = None,
    cache_dir: PathLike | None = None,
) -> ClContext | CpuContext:
    """A ClContext on the best working device, or with Target.CPU a CpuContext.

    `device` is an index into `devices()`, "gpu", "cpu", or part of a name. `heuristics` is what a
    `kernel_config_file` would hold. One that cannot be used costs a warning, and the built-in ones serve.
    """
    follow_environment()
    if allocator is not None and not isinstance(allocator, Allocator):
        raise ArgumentTypeError("allocator must have the methods allocate(size, alignment) and free(address)")
    units = 0 if max_compute_units is None else integer("max_compute_units", max_compute_units)
    file = "" if kernel_config_file is None else path("kernel_config_file", kernel_config_file)
    if heuristics is not None:
        if file:
            raise InvalidArgumentError("both kernel_config_file and heuristics are given; pass one of them")
        if not isinstance(heuristics, _HeuristicsLike):
            kind_name = type(heuristics).__name__
            raise ArgumentTypeError(f"heuristics must be an mlgo.Heuristics, text or bytes, not {kind_name}")
        file = _IN_MEMORY
    settings = Settings(
        target=member("target", target, Target),
        mode=member("mode", mode, ExecutionMode),
        ip_target=None if ip_target is None else instance("ip_target", ip_target, str),
        heuristics=_read_heuristics(file, heuristics),
        heuristics_file=file,
        fast_math=flag("enable_fast_math", enable_fast_math),
        max_compute_units=units if units > 0 else None,
        allocator=allocator,
        cache_dir=None if cache_dir is None else path("cache_dir", cache_dir),
        tuner=_tune,
        shape_observers=_shape_observers(),
    )
    kind = CpuContext if settings.target is Target.CPU else ClContext
    context = kind(open_engine(device, settings), _Arithmetic())
    targets, names = settings.heuristics.targets, lineage(context.ip_target)
    if ip_target and not file:
        warn(f"the ip target {ip_target!r} has no effect without a heuristics file to look it up in")
    elif targets and not set(targets) & set(names):
        warn(
            f"{file} has trees for {', '.join(targets)}, but this device is {' or '.join(names)}; "
            "using the built-in heuristics. Pass ip_target= or --ip-target to obey one of the file's targets"
        )
    return context


def _tune(engine: Engine, kind: str, dtype: str, query: Mapping[str, Any], mode: TuningMode) -> str | None:
    with ending_with_python():
        from acl.tuning import tune_one

        return tune_one(engine, kind, dtype, query, mode)


def _shape_observers() -> tuple[ShapeObserver, ...]:
    if not (file := os.environ.get("ACL_RECORD_SHAPES")):
        return ()
    from acl.tuning import ShapeLog

    return (ShapeLog(file),)


def _read_heuristics(file: str, given: _HeuristicsLike | None) -> mlgo.Heuristics:
    if file:
        try:
            if isinstance(given, mlgo.Heuristics | None):
                heuristics = mlgo.load(file) if given is None else given
            else:
                heuristics = mlgo.loads(given if isinstance(given, str) else bytes(given), name=file)
        except mlgo.MlgoError as error:
            warn(f"{error}; using the built-in heuristics")
        else:
            if not heuristics.trees:
                warn(f"{file} has no trees; using the built-in heuristics")
            return heuristics
    return mlgo.Heuristics()
