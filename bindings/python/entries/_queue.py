"""Queues and events."""

from functools import partial

from acl import InvalidArgumentError, TuningMode, UnsupportedConfigError

from .._entry import entry
from .._ffi import Pointer, required
from .._handles import contexts, events, queues


@entry
def AclCreateQueue(queue: Pointer, ctx: int, options: Pointer) -> None:
    context = contexts[ctx]
    mode, units = (options.mode, options.compute_units) if options else (TuningMode.NONE, 0)
    if mode not in list(TuningMode):
        raise InvalidArgumentError(f"the mode is {mode}; expected AclTuningModeNone to AclExhaustive")
    required("queue", queue)
    if 0 < units < context.device.compute_units:
        raise UnsupportedConfigError(
            f"compute_units is {units}, but a queue uses all {context.device.compute_units} of its "
            "context's; pass 0, and limit the context with max_compute_units"
        )
    queues.create(queue, partial(context.create_queue, tuning=mode))


@entry
def AclQueueFinish(queue: int) -> None:
    queues[queue].finish()


@entry
def AclDestroyQueue(queue: int) -> None:
    queues.destroy(queue)


@entry
def AclQueueFlush(queue: int) -> None:
    queues[queue].flush()


@entry
def AclCreateEvent(event: Pointer, queue: int) -> None:
    events.create(event, queues[queue].event)


@entry
def AclWaitForEvent(event: int) -> None:
    events[event].wait()


@entry
def AclIsEventDone(event: int, done: Pointer) -> None:
    found = events[event]
    required("done", done)[0] = found.done


@entry
def AclDestroyEvent(event: int) -> None:
    events.destroy(event)
