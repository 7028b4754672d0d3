"""Queues."""

from weakref import WeakKeyDictionary

from acl import ClQueue, InvalidArgumentError, UnsupportedConfigError

from .._entry import entry
from .._ffi import Pointer, constant
from .._handles import contexts, queues

_MODES = [constant(name) for name in ("AclTuningModeNone", "AclRapid", "AclNormal", "AclExhaustive")]

tuning_modes: WeakKeyDictionary[ClQueue, int] = WeakKeyDictionary()


@entry
def AclCreateQueue(queue: Pointer, ctx: int, options: Pointer) -> None:
    context = contexts[ctx]
    mode, units = (options.mode, options.compute_units) if options else (_MODES[0], 0)
    if mode not in _MODES:
        raise InvalidArgumentError(f"the mode is {mode}; expected AclTuningModeNone to AclExhaustive")
    if 0 < units < context.device.compute_units:
        raise UnsupportedConfigError(
            f"compute_units is {units}, but a queue uses all {context.device.compute_units} of its "
            "context's; pass 0, and limit the context with max_compute_units"
        )

    def make() -> ClQueue:
        made = context.create_queue()
        tuning_modes[made] = mode
        return made

    queues.create(queue, make)


@entry
def AclQueueFinish(queue: int) -> None:
    queues[queue].finish()


@entry
def AclDestroyQueue(queue: int) -> None:
    queues.destroy(queue)
