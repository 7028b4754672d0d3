"""Plan: a recipe with its programs built. Running it rebinds what has moved, and enqueues."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary, ref

import pyopencl as cl

from acl.core import Fault, Offset, Pointer, Recipe, StatusWord, lay_out
from acl.runtime._api import DriverKernel, driver, failure
from acl.runtime._engine import Engine
from acl.runtime._limits import build_program
from acl.runtime._pinned import pinned_bytes
from acl.runtime._status import WORDS, Check, StatusTable
from acl.runtime._storage import Body, Storage
from acl.runtime._stream import Stream

_MAX_BINDINGS = 32


class _Scratch:
    """Memory that all the plans on one stream share, since a stream runs them one at a time."""

    storage: Storage | None = None


class _Scratches(WeakKeyDictionary[Stream, "ref[_Scratch]"]):
    """Each stream's scratch, for as long as a plan uses it."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()

    def of(self, stream: Stream) -> _Scratch:
        scratch = self[stream]() if stream in self else None
        if scratch is None:
            scratch = _Scratch()
            self[stream] = ref(scratch)
        return scratch


class Plan:
    """`tensors` names the buffers that each run is given, in order."""

    def __init__(self, engine: Engine, recipe: Recipe, tensors: Sequence[str]) -> None:
        self.engine, self.recipe, self.tensors = engine, recipe, tuple(tensors)
        self.scratch_offsets, self.scratch_bytes = lay_out(recipe)
        engine.pool.check(self.scratch_bytes)
        self.programs = [build_program(engine, launch) for launch in recipe.launches]
        self._bindings: dict[Stream, Binding] = {}

    def binding(self, stream: Stream) -> "Binding":
        """Call this, and use the result, under the engine's lock."""
        binding = self._bindings.get(stream)
        if binding is None:
            if len(self._bindings) >= _MAX_BINDINGS:
                del self._bindings[next(iter(self._bindings))]
            binding = self._bindings[stream] = Binding(self, stream)
        return binding


class Binding:
    """A plan's kernels on one stream, with the arguments of their last run.

    With `status`, their status word is the start of that memory. Its owner reads it, and calls `launch`.
    """

    def __init__(self, plan: Plan, stream: Stream, status: Storage | None = None) -> None:
        self._engine, self._stream = plan.engine, stream
        self._scratch_bytes = plan.scratch_bytes
        self._scratch = plan.engine.service(_Scratches).of(stream) if plan.scratch_bytes else None
        self._scratch_serial = -1
        self._state = {name: plan.engine.storage(size) for name, size in plan.recipe.state}
        for storage in self._state.values():
            storage.usage.write(stream)

        places = {name: index for index, name in enumerate(plan.tensors)}
        self._places: list[object] = [None] * len(places)
        self._offsets = [-1] * len(places)
        self._pointer_uses: list[list[Callable[[bytes], int]]] = [[] for _ in places]
        self._offset_uses: list[list[tuple[DriverKernel, int, Offset]]] = [[] for _ in places]
        self._scratch_uses: list[tuple[DriverKernel, int]] = []
        self._watchers: list[set[DriverKernel]] = [set() for _ in places]  # write state that names the tensor
        self._names = plan.tensors
        self._stale: set[DriverKernel] = set()
        self._steady: list[tuple[Callable[[], int], DriverKernel]] = []
        self._on_rebind: list[tuple[Callable[[], int], DriverKernel]] = []
        self.faults: list[Fault] = []  # a fault's code is its place here, from 1
        self._slot_uses: list[tuple[DriverKernel, int]] = []
        self._slot = 0

        for launch, program in zip(plan.recipe.launches, plan.programs, strict=True):
            kernel = DriverKernel(program, launch.name)
            for index, argument in enumerate(launch.arguments):
                if isinstance(argument, bytes):
                    kernel.set(index, argument)
                elif isinstance(argument, Fault):
                    self.faults.append(argument)
                    kernel.set(index, len(self.faults).to_bytes(4, "little"))
                elif argument is StatusWord.TABLE:
                    kernel.set(index, (status.block if status else _status_of(plan.engine, stream)).argument)
                elif argument is StatusWord.SLOT:
                    kernel.set(index, bytes(4))
                    self._slot_uses.append((kernel, index))
                else:
                    self._add_use(plan, places, kernel, index, argument)
                    if launch.on_rebind and argument.buffer in places:
                        self._watchers[places[argument.buffer]].add(kernel)
            step = kernel.launcher(stream.queue, launch.work_groups, launch.work_group_size), kernel
            (self._on_rebind if launch.on_rebind else self._steady).append(step)
        self._stale.update(kernel for _, kernel in self._on_rebind)

    def _add_use(
        self, plan: Plan, places: dict[str, int], kernel: DriverKernel, index: int, argument: Pointer | Offset
    ) -> None:
        name = argument.buffer
        if isinstance(argument, Offset):
            if name in places:
                self._offset_uses[places[name]].append((kernel, index, argument))
            else:
                kernel.set(index, _elements(plan.scratch_offsets.get(name, 0), argument))
        elif name in places:
            self._pointer_uses[places[name]].append(kernel.setter(index))
        elif name in self._state:
            kernel.set(index, self._state[name].block.argument)
        else:
            self._scratch_uses.append((kernel, index))

    def bind(self, bodies: Sequence[Body]) -> None:
        places = self._places
        for position, body in enumerate(bodies):
            if body.place == places[position]:
                continue
            self._stale |= self._watchers[position]
            places[position] = None  # in case a call below fails
            for setter in self._pointer_uses[position]:
                if code := setter(body.storage.block.argument):
                    raise failure(f"pass {self._names[position]} to a kernel", code)
            if (offset := body.offset) != self._offsets[position]:
                self._offsets[position] = -1
                for kernel, index, argument in self._offset_uses[position]:
                    kernel.set(index, _elements(offset, argument))
                self._offsets[position] = offset
            places[position] = body.place

    def enqueue(self, earlier: Sequence[Check] = ()) -> Check | None:
        """Launch the kernels. Gives the check that their results need, from those that their inputs do."""
        if not self.faults and len(earlier) < 2:
            self.launch()
            return earlier[0] if earlier else None
        with checking(self._engine, self._stream, self.faults, earlier) as check:
            if (slot := check.slot) != self._slot:
                self._slot, value = -1, slot.to_bytes(4, "little")
                for kernel, index in self._slot_uses:
                    kernel.set(index, value)
                self._slot = slot
            self.launch()
        return check

    def launch(self) -> None:
        scratch = self._scratch
        if scratch is not None and (
            scratch.storage is None or scratch.storage.serial != self._scratch_serial
        ):
            self._bind_scratch(scratch)
        steps = self._steady
        if self._stale:
            steps = [step for step in self._on_rebind if step[1] in self._stale] + steps
        for launch, kernel in steps:
            if code := launch():
                raise failure(f"launch the kernel {kernel.name}", code)
        self._stale.clear()

    def _bind_scratch(self, scratch: _Scratch) -> None:
        if scratch.storage is None or scratch.storage.block.size < self._scratch_bytes:
            scratch.storage = None
            scratch.storage = self._engine.storage(self._scratch_bytes)
            scratch.storage.usage.write(self._stream)
        for kernel, index in self._scratch_uses:
            kernel.set(index, scratch.storage.block.argument)
        self._scratch_serial = scratch.storage.serial
        self._stale.update(kernel for _, kernel in self._on_rebind)


@contextmanager
def checking(
    engine: Engine, stream: Stream, faults: Sequence[Fault], earlier: Sequence[Check]
) -> Iterator[Check]:
    """The check of the work that the block enqueues. Use it under the engine's lock."""
    table = _status_of(engine, stream)
    if not table.free:
        stream.finish()
    check = Check(stream, table.free.pop(), faults, earlier)
    try:
        yield check
    finally:
        table.unread[check] = None  # only now, or another thread's wait could read its word too soon


def _status_of(engine: Engine, stream: Stream) -> StatusTable:
    if stream.status is None:
        mirror, shared = pinned_bytes(engine, 4 * WORDS), bool(engine.shared_alignment)
        with driver("allocate the status of kernels"):
            flags = cl.mem_flags.READ_WRITE | (cl.mem_flags.USE_HOST_PTR if shared else 0)
            buffer = cl.Buffer(engine.context, flags, mirror.size, mirror if shared else None)
        stream.status = StatusTable(stream.queue, buffer, mirror, shared)
    return stream.status


def _elements(offset: int, argument: Offset) -> bytes:
    return ((offset + argument.start) // argument.itemsize).to_bytes(8, "little")
