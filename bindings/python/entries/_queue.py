"""Queues."""

from functools import partial

from acl import InvalidArgumentError, TuningMode, UnsupportedConfigError

from .._entry import entry
from .._ffi import Pointer, required
from .._handles import contexts, queues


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
