"""Contexts."""

from functools import partial

import acl
from acl import ExecutionMode, InvalidArgumentError, Target, UnsupportedTargetError
from acl.core import warn

from .._entry import entry
from .._ffi import Pointer, address, drivers_may_load, ffi, read_bytes, read_text
from .._handles import contexts
from .._sized import read_sized


class _Allocator:
    """A copy of the host's AclAllocator."""

    def __init__(self, given: Pointer) -> None:
        self._table = ffi.new("AclAllocator *", given[0])

    def allocate(self, size: int, alignment: int) -> int:
        size += -size % alignment  # as C's aligned_alloc wants it
        return address(self._table.aligned_alloc(self._table.user_data, size, alignment))

    def free(self, address: int) -> None:
        self._table.aligned_free(self._table.user_data, ffi.cast("void *", address))


def _read_allocator(given: Pointer) -> _Allocator | None:
    if not given:
        return None
    callbacks = "alloc", "free", "aligned_alloc", "aligned_free"
    if missing := [name for name in callbacks if not getattr(given, name)]:
        warn(f"the AclAllocator has no {' or '.join(missing)}; using the built-in allocator")
        return None
    return _Allocator(given)


@entry
def AclCreateContext(ctx: Pointer, target: int, options: Pointer) -> None:
    AclCreateContextExt(ctx, target, options, ffi.NULL)


@entry
def AclCreateContextExt(ctx: Pointer, target: int, options: Pointer, more: Pointer) -> None:
    if target not in list(Target):
        raise UnsupportedTargetError(f"the target is {target}; expected AclCpu or AclGpuOcl")
    options = options or ffi.new("AclContextOptions *")
    if options.mode not in list(ExecutionMode):
        raise InvalidArgumentError(
            f"the mode is {options.mode}; expected AclPreferFastRerun or AclPreferFastStart"
        )
    more = read_sized("more", more) if more else ffi.new("AclContextOptionsExt *")
    has_heuristics = more.heuristics or more.heuristics_size
    make = partial(
        acl.create_context,
        target,
        mode=options.mode,
        enable_fast_math=bool(options.enable_fast_math),
        kernel_config_file=read_text(options.kernel_config_file),
        heuristics=read_bytes("heuristics", more.heuristics, more.heuristics_size)
        if has_heuristics
        else None,
        max_compute_units=options.max_compute_units,
        allocator=_read_allocator(options.allocator),
        device=read_text(more.device),
        ip_target=read_text(more.ip_target),
        cache_dir=read_text(more.cache_dir),
    )
    with drivers_may_load():
        contexts.create(ctx, make)


@entry
def AclDestroyContext(ctx: int) -> None:
    contexts.destroy(ctx)
