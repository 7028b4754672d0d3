"""ClQueue."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

import pyopencl as cl

from acl.core import (
    AclError,
    InvalidArgumentError,
    IQueue,
    TuningMode,
    instance,
    integers,
    refuse_in_trace,
    tracing,
)
from acl.runtime._api import driver
from acl.runtime._engine import Engine
from acl.runtime._event import ClEvent
from acl.runtime._owner import EngineOwner
from acl.runtime._plan import checking
from acl.runtime._runner import open_checks
from acl.runtime._storage import lent
from acl.runtime._stream import Stream
from acl.runtime._tensor import ClTensor, body_of


class ClQueue(IQueue):
    """Runs work in order. Work on another queue waits for it wherever the two share a tensor."""

    _context: EngineOwner | None

    def __init__(self, context: EngineOwner, stream: Stream | None) -> None:
        self._own_stream = stream  # None for the default queue, which follows its context's set_cl_ctx
        super().__init__(context, counted=stream is not None)

    @property
    def context(self) -> Any:
        """The `acl.Context` that made it."""
        return super().context

    @property
    def cl_queue(self) -> cl.CommandQueue:
        return self._stream.queue

    @property
    def tuning(self) -> TuningMode:
        return self._stream.tuning

    def set_cl_queue(self, queue: cl.CommandQueue) -> None:
        """Send later work to an in-order queue of the same OpenCL context. It waits for the earlier work."""
        engine = self.context._engine
        stream = adopt_queue(engine, queue)
        stream.tuning = self.tuning
        with engine.lock:
            stream.follow(self._stream)
            if self._own_stream is None:
                engine.stream = stream
            else:
                self._own_stream = stream

    def finish(self) -> None:
        """Wait for the work, and raise the first fault in it that has not been raised yet."""
        stream = self._stream
        stream.finish()
        if stream.status is not None:
            stream.status.report()

    def flush(self) -> None:
        """Make the device start on the queued work, without waiting for it."""
        self._stream.flush()

    def event(self) -> ClEvent:
        """Flush, and give an event for the work so far. Waiting for it does not wait for later work."""
        refuse_in_trace("queue.event")
        return ClEvent(self.context, self._stream)

    def launch(
        self,
        kernel: cl.Kernel,
        global_size: int | Sequence[int],
        local_size: int | Sequence[int] | None,
        *arguments: Any,
    ) -> None:
        """Enqueue a kernel of your own. A tensor is passed as its buffer, and counts as read and written."""
        context, stream = self.context, self._stream
        refuse_in_trace("queue.launch")
        instance("kernel", kernel, cl.Kernel)
        items = integers("global_size", global_size)
        group = None if local_size is None else integers("local_size", local_size)
        if not 1 <= len(items) <= 3 or not all(0 <= size < 1 << 63 for size in items):
            raise InvalidArgumentError(f"global_size is {items}; expected one to three sizes, from 0 up")
        if group is not None and (len(group) != len(items) or not all(0 < size < 1 << 31 for size in group)):
            raise InvalidArgumentError(f"local_size is {group}; expected {len(items)} sizes, from 1 up")
        if kernel.context != context._engine.context:
            raise InvalidArgumentError(f"{kernel.function_name} was built in another OpenCL context")
        if len(arguments) != kernel.num_args:
            raise InvalidArgumentError(
                f"{kernel.function_name} takes {kernel.num_args} arguments, not {len(arguments)}"
            )
        values, bodies = list(arguments), []
        for index, argument in enumerate(arguments):
            if isinstance(argument, ClTensor):
                body = body_of(argument, f"argument {index}", context)
                body.require_memory(f"argument {index}")
                if body.offset:
                    raise InvalidArgumentError(
                        f"argument {index} starts inside its buffer; pass a copy() of it"
                    )
                values[index] = body.storage.block.buffer
                bodies.append(body)
        with driver(f"launch the kernel {kernel.function_name}"), context._engine.lock:
            for index, value in enumerate(values):
                if not _set_argument(kernel, index, value):
                    kind = type(arguments[index]).__name__
                    raise InvalidArgumentError(
                        f"argument {index} of {kernel.function_name} is no {kind}; "
                        "pass a tensor for a pointer, or a NumPy scalar of the kernel's type"
                    )
            for body in bodies:
                body.storage.version += 1
                body.storage.usage.write(stream)
            earlier = open_checks(bodies, len(bodies))
            written = [body for body in bodies if not body.storage.read_only]
            with (
                lent(stream, bodies, written) as waits,
                checking(context._engine, stream, (), earlier) if earlier else nullcontext() as check,
            ):
                _enqueue(stream, kernel, items, group)
            for body in written:
                body.storage.check = check
        stream.credit -= 1
        if context._engine.blocking or waits:
            stream.finish()
            if check is not None:
                check.verify()
        elif stream.credit < 0:
            stream.pace()

    @property
    def _stream(self) -> Stream:
        context = self.context
        return self._own_stream or context._engine.stream

    def _release(self) -> None:
        stream, self._own_stream = self._own_stream, None
        if stream is not None:
            with suppress(AclError):
                stream.flush()


def _set_argument(kernel: cl.Kernel, index: int, value: Any) -> bool:
    """Whether the parameter takes the value. Drivers compare only sizes, so would follow any 8 bytes."""
    with suppress(cl.Error):  # not every program describes its parameters
        space = kernel.get_arg_info(index, cl.kernel_arg_info.ADDRESS_QUALIFIER)
        by_value = space == cl.kernel_arg_address_qualifier.PRIVATE
        if by_value == isinstance(value, cl.MemoryObjectHolder | cl.LocalMemory):
            return False
    try:
        kernel.set_arg(index, value)
    except (cl.LogicError, TypeError):
        return False
    return True


def _enqueue(
    stream: Stream, kernel: cl.Kernel, items: tuple[int, ...], group: tuple[int, ...] | None
) -> None:
    try:
        if 0 not in items:
            cl.enqueue_nd_range_kernel(stream.queue, kernel, items, group)
    except cl.Error as error:
        if error.code not in (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.INVALID_WORK_ITEM_SIZE):
            raise
        raise InvalidArgumentError(
            f"{kernel.function_name} cannot run {items} in work-groups of {group}: the local size must "
            "divide the global one, and be within the kernel's limit"
        ) from None


def adopt_queue(engine: Engine, queue: cl.CommandQueue) -> Stream:
    instance("the OpenCL queue", queue, cl.CommandQueue)
    with driver("describe the queue"):
        if queue.context != engine.context or queue.device not in (engine.device, engine.compiler.device):
            raise InvalidArgumentError("the OpenCL queue must be made from this context's cl_ctx and cl_dev")
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise InvalidArgumentError("the OpenCL queue runs work out of order; pass an in-order one")
        # A wrapper of our own: pyopencl retires the user's at the end of its `with` block.
        return Stream(cl.CommandQueue.from_int_ptr(queue.int_ptr))


def stream_of(queue: Any, context: EngineOwner) -> Stream:
    """The stream of an argument, which must be None or an open queue of `context`."""
    if tracing.get() is not None:  # whatever enqueues work comes through here
        refuse_in_trace("running an operator, a model or acl.gemm")
    if queue is None:
        return context._engine.stream
    if not isinstance(queue, ClQueue) or queue._context is not context:
        instance("queue", queue, ClQueue)._require_owner("the queue", context)
    stream: Stream = queue._own_stream or context._engine.stream
    return stream
