"""Part: a Session that runs on onnxruntime's tensors."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from acl.core import AclError, Array, Recent
from acl.onnx._run import Run
from acl.onnx._session import Session
from acl.onnx._tensors import numpy_type
from acl.onnx.provider._lent_staging import LentStaging, Route
from acl.onnx.provider._loan import Loan
from acl.onnx.provider._memory import array_at
from acl.runtime import Body

_SHAPES_REMEMBERED = 64


class Part:
    def __init__(self, session: Session, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """The names are in onnxruntime's order. Its inputs may include constants, which the session has."""
        self.session, self._outputs, self._declared = session, tuple(outputs), session.get_inputs()
        session._model.require_inputs([each.name for each in self._declared if each.name in inputs])
        self._sources = [inputs.index(each.name) for each in self._declared]
        self._inputs = [
            (x.name, i, numpy_type(x.dtype)) for x, i in zip(self._declared, self._sources, strict=True)
        ]
        self._staging = LentStaging(session.context._engine)
        self._shapes: Recent[bytes, list[list[int]]] = Recent(_SHAPES_REMEMBERED)
        self._wholes: Recent[bytes, Route] = Recent(_SHAPES_REMEMBERED)  # where one program does all
        self._endings: Recent[int, Route] = Recent(_SHAPES_REMEMBERED)  # last stages, by id of their Shapes

    def has_met(self, loan: Loan) -> bool:
        """Whether a recent run had the same shapes."""
        return self._shapes.get(loan.shapes) is not None

    def run(self, loan: Loan) -> None:
        try:
            if (route := self._wholes.get(loan.shapes)) and (program := route.program()):
                self._staging.run_lent(program, route, loan)
            else:
                self._plan_and_run(loan)
        except BaseException:
            with suppress(AclError):
                self.session.context._engine.stream.finish()  # kernels may be using the loan
            raise

    def _plan_and_run(self, loan: Loan) -> None:
        session, staging, addresses = self.session, self._staging, loan.addresses
        shapes = self._shapes.get(loan.shapes) or self._new_shapes(loan.shapes)
        feed: dict[str, Array | Body] = {
            name: array_at(addresses[place], shapes[place], dtype) for name, place, dtype in self._inputs
        }
        stage, program, sized, is_only = session._first_stage(self._outputs, feed)
        if is_only:
            whole = self._wholes.put(loan.shapes, Route(program, sized, self._sources))
            staging.run_lent(program, whole, loan)
            return
        run = Run(session.context._engine, staging.run, session._draws)
        program, sized, inputs = run.up_to_last(stage, feed, {})
        route = self._endings.get(id(sized)) or self._endings.put(id(sized), Route(program, sized))
        staging.run_lent(program, route, loan, inputs)

    def _new_shapes(self, packed: bytes) -> list[list[int]]:
        words = iter(memoryview(packed).cast("q").tolist())
        shapes = [list(islice(words, rank)) for rank in words]
        for each, place in zip(self._declared, self._sources, strict=True):
            if each.shape is not None:
                _open_what_differs(each.shape, shapes[place])
        return self._shapes.put(packed, shapes)


def _open_what_differs(declared: list[int | str | None], shape: Sequence[int]) -> None:
    """Exporters leave stale shapes on the values inside a model, and onnxruntime runs it all the same."""
    if len(declared) != len(shape):
        declared[:] = [None] * len(shape)
    for axis, extent in enumerate(declared):
        if isinstance(extent, int) and extent != shape[axis]:
            declared[axis] = None
