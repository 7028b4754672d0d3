"""Plan: a recipe with its programs built. Running it sets the arguments that have changed, and enqueues."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest
from struct import Struct
from weakref import WeakKeyDictionary, ref

from acl.core import (
    Dim,
    Fault,
    Image,
    Joined,
    Offset,
    Pointer,
    Recent,
    Recipe,
    Size,
    Sizes,
    StatusWord,
    argument_offsets,
    evaluator,
    is_fixed,
    laid_out,
)
from acl.runtime._api import DriverKernel, failure
from acl.runtime._building import build_programs
from acl.runtime._engine import Engine
from acl.runtime._images import image_over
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
    """`tensors` names the buffers that each run is given, in order, and then those that stay."""

    def __init__(self, engine: Engine, recipe: Recipe, tensors: Sequence[str]) -> None:
        if recipe.scratch and not recipe.offsets:
            recipe = laid_out(recipe)
        self.engine, self.recipe, self.tensors = engine, recipe, tuple(tensors)
        self.scratch_offsets = dict(recipe.offsets)
        if is_fixed(recipe.scratch_bytes):
            engine.pool.check(recipe.scratch_bytes)
        self.programs = build_programs(engine, recipe.launches)
        self._bindings: Recent[Stream, Binding] = Recent(_MAX_BINDINGS)

    def binding(self, stream: Stream) -> "Binding":
        """Call this, and use the result, under the engine's lock."""
        return self._bindings.get(stream) or self._bindings.put(stream, Binding(self, stream))


class Binding:
    """A plan's kernels on one stream, with the arguments of their last run."""

    def __init__(self, plan: Plan, stream: Stream) -> None:
        self._engine, self._stream, recipe = plan.engine, stream, plan.recipe
        self._scratch = plan.engine.service(_Scratches).of(stream) if recipe.scratch else None
        self._scratch_serial, self._scratch_bytes = -1, recipe.scratch_bytes
        self._state = {name: plan.engine.storage(size) for name, size in recipe.state}
        for storage in self._state.values():
            storage.usage.write(stream)

        self._names, places = plan.tensors, {name: index for index, name in enumerate(plan.tensors)}
        self._places: list[object] = [None] * len(places)
        self._blocks, self._offsets = [-1] * len(places), [0] * len(places)
        self._pointer_uses: list[list[Callable[[bytes], int]]] = [[] for _ in places]
        self._image_uses: dict[int, list[tuple[DriverKernel, int, Image]]] = {}
        self._offset_uses: list[list[_OffsetUse]] = [[] for _ in places]
        self._scratch_uses: list[tuple[DriverKernel, int]] = []
        self._watchers: list[set[DriverKernel]] = [set() for _ in places]  # write state that names the tensor
        self._stale: set[DriverKernel] = set()
        self._steady: list[tuple[Callable[[], int], DriverKernel]] = []
        self._on_rebind: list[tuple[Callable[[], int], DriverKernel]] = []
        self.faults: list[Fault] = []  # a fault's code is its place here, from 1
        self._status_uses: dict[StatusWord, list[tuple[DriverKernel, int]]] = {
            each: [] for each in StatusWord
        }
        self._status: tuple[int, int] | None = None  # the serial of the memory with the word, and its slot
        self._followers: dict[int, list[Callable[[int], object]]] = {recipe.scratch_bytes: []}  # by Dim
        self.resident: object = None  # stands for the tensors that stay

        for launch, program in zip(recipe.launches, plan.programs, strict=True):
            kernel = DriverKernel(program, launch.name)
            for index, argument in enumerate(launch.arguments):
                if isinstance(argument, bytes):
                    kernel.set(index, argument)
                elif isinstance(argument, Size):
                    self._follow(
                        argument.value, partial(_set_number, kernel, index, Struct(argument.format).pack)
                    )
                elif argument is Joined.REST:
                    kernel.join(index, argument_offsets(launch.arguments[index + 1 :]))
                elif isinstance(argument, Fault):
                    self.faults.append(argument)
                    kernel.set(index, len(self.faults).to_bytes(4, "little"))
                elif isinstance(argument, StatusWord):
                    self._status_uses[argument].append((kernel, index))
                else:
                    self._add_use(plan, places, kernel, index, argument)
                    if launch.on_rebind and argument.buffer in places:
                        self._watchers[places[argument.buffer]].add(kernel)
            self._follow(launch.work_groups * launch.work_group_size, partial(setattr, kernel.items, "value"))
            step = kernel.launcher(stream.queue, launch.work_group_size), kernel
            (self._on_rebind if launch.on_rebind else self._steady).append(step)
        self._stale.update(kernel for _, kernel in self._on_rebind)
        self._evaluate = (
            evaluator(list(self._followers))
            if len(self._followers) > 1 or not is_fixed(recipe.scratch_bytes)
            else None
        )
        self._sizes: Sizes | None = None
        self._values: Sequence[int | None] = ()

    def _follow(self, size: int, action: Callable[[int], object]) -> None:
        """Call `action` with the size: now, or for a Dim whenever it changes."""
        if isinstance(size, Dim):
            self._followers.setdefault(size, []).append(action)
        else:
            action(size)

    def _add_use(
        self, plan: Plan, places: dict[str, int], kernel: DriverKernel, index: int, argument: Pointer | Offset
    ) -> None:
        name = argument.buffer
        if isinstance(argument, Offset):
            use = _OffsetUse(kernel, index, argument.itemsize)
            self._follow(argument.start + plan.scratch_offsets.get(name, 0), use.move_view)
            if name in places:
                self._offset_uses[places[name]].append(use)
        elif isinstance(argument, Image):
            self._image_uses.setdefault(places[name], []).append((kernel, index, argument))
        elif name in places:
            self._pointer_uses[places[name]].append(kernel.setter(index))
        elif name in self._state:
            kernel.set(index, self._state[name].block.argument)
        else:
            self._scratch_uses.append((kernel, index))

    def bind(self, bodies: Sequence[Body], first: int = 0) -> None:
        places = self._places
        for position, body in enumerate(bodies, first):
            if body.place == places[position]:
                continue
            self._stale |= self._watchers[position]
            places[position], block = None, body.storage.block  # in case a call below fails
            if block.serial != self._blocks[position]:
                self._blocks[position] = -1
                for setter in self._pointer_uses[position]:
                    if code := setter(block.argument):
                        raise failure(f"pass {self._names[position]} to a kernel", code)
                for kernel, index, image in self._image_uses.get(position, ()):
                    kernel.set(index, image_over(block, image))
                self._blocks[position] = block.serial
            if (offset := body.offset) != self._offsets[position]:
                self._offsets[position] = -1
                for use in self._offset_uses[position]:
                    use.move_tensor(offset)
                self._offsets[position] = offset
            places[position] = body.place

    def resize(self, sizes: Sizes) -> None:
        """Set the arguments and launch sizes that these sizes change."""
        if self._evaluate is None or sizes == self._sizes:
            return
        values, old, self._values, self._sizes = self._evaluate(sizes), self._values, (), None
        for value, before, actions in zip_longest(values, old, self._followers.values()):
            if value != before:
                for action in actions:
                    action(value)
        self._scratch_bytes = values[0]
        if self._scratch and self._scratch.storage and self._scratch.storage.block.size < values[0]:
            self._scratch_serial = -1
        self._stale.update(kernel for _, kernel in self._on_rebind)
        self._values, self._sizes = values, sizes

    def enqueue(self, earlier: Sequence[Check] = (), status: Storage | None = None) -> Check | None:
        """Launch the kernels. Gives the check that their results need, from those that their inputs do.

        With `status`, their own faults go to the start of that memory, for its owner to read.
        """
        faults = self.faults
        if faults and status is not None:
            self._set_status(status.block.argument, 0, status.serial)
            faults = []
        if not faults and len(earlier) < 2:
            self.launch()
            return earlier[0] if earlier else None
        with checking(self._engine, self._stream, faults, earlier) as check:
            if faults:
                self._set_status(_status_of(self._engine, self._stream).argument, check.slot, -1)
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

    def _set_status(self, table: bytes, slot: int, serial: int) -> None:
        if (old := self._status) != (serial, slot):
            self._status = None
            for kernel, index in self._status_uses[StatusWord.TABLE] if not old or old[0] != serial else ():
                kernel.set(index, table)
            for kernel, index in self._status_uses[StatusWord.SLOT]:
                kernel.set(index, slot.to_bytes(4, "little"))
            self._status = serial, slot

    def _bind_scratch(self, scratch: _Scratch) -> None:
        if scratch.storage is None or scratch.storage.block.size < self._scratch_bytes:
            size, grows = self._scratch_bytes, scratch.storage is not None and self._evaluate is not None
            scratch.storage = None
            scratch.storage = self._engine.storage(with_headroom(self._engine, size) if grows else size)
            scratch.storage.usage.write(self._stream)
        for kernel, index in self._scratch_uses:
            kernel.set(index, scratch.storage.block.argument)
        self._scratch_serial = scratch.storage.serial
        self._stale.update(kernel for _, kernel in self._on_rebind)


class _OffsetUse:
    """An `Offset` argument: where a tensor starts in its buffer, plus where a view starts in that."""

    __slots__ = ("_index", "_itemsize", "_kernel", "_tensor", "_view")

    def __init__(self, kernel: DriverKernel, index: int, itemsize: int) -> None:
        self._kernel, self._index, self._itemsize, self._tensor, self._view = kernel, index, itemsize, 0, 0

    def move_view(self, start: int) -> None:
        self._view = start
        self.move_tensor(self._tensor)

    def move_tensor(self, offset: int) -> None:
        self._tensor = offset
        self._kernel.set(
            self._index, ((offset + self._view) // self._itemsize).to_bytes(8, "little", signed=True)
        )


def _set_number(kernel: DriverKernel, index: int, pack: Callable[[int], bytes], value: int) -> None:
    kernel.set(index, pack(value))


def with_headroom(engine: Engine, size: int) -> int:
    """For memory that has been outgrown, as it is at every step by a key-value cache."""
    return max(size, min(size + size // 4, engine.info.max_allocation))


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
        stream.status = StatusTable(stream.queue, engine.sharing, pinned_bytes(engine, 4 * WORDS))
    return stream.status
