"""EngineOwner: as much of a context as its tensors and queues use."""

from acl.core import Arithmetic, IContext, InvalidStateError, instance
from acl.runtime import _process
from acl.runtime._engine import Engine


class EngineOwner(IContext):
    def __init__(self, engine: Engine, arithmetic: Arithmetic) -> None:
        self._resources: Engine | None = instance("engine", engine, Engine, "call acl.create_context()")
        self._arithmetic = arithmetic
        super().__init__()

    @property
    def _engine(self) -> Engine:
        if self._resources is None:
            raise InvalidStateError("the context is closed")
        return self._resources

    def _open_engine(self) -> Engine:
        _process.refuse_after_fork()
        self._require_open()
        return self._engine

    def _release(self) -> None:
        engine, self._resources = self._resources, None
        if engine is not None:
            engine.close()
