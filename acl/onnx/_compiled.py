"""ModelOperator."""

from collections.abc import Mapping, Sequence

from acl.core import InvalidArgumentError, TensorDescriptor
from acl.onnx._plan import ModelPlan
from acl.operators import Operator, filled
from acl.runtime import Body, Context, Stream


class ModelOperator(Operator):
    """A model for one set of shapes, from `Session.compile`. It goes on working after its session is closed.

    In a pack, the inputs take the slots from 0 in the model's order, and the outputs follow. All are dense.
    """

    def __init__(
        self,
        context: Context,
        plan: ModelPlan,
        inputs: Mapping[str, TensorDescriptor],
        outputs: Sequence[str],
    ) -> None:
        self._model_plan, self._plan = plan, plan.program.plan
        self._names = (*inputs, *outputs)
        self._descriptors = (*inputs.values(), *plan.outputs)
        self._labels = [
            (f"the {'input' if slot < len(inputs) else 'output'} {name!r}", slot)
            for slot, name in enumerate(self._names)
        ]
        self._read, self._first_output = [*map(self._names.index, plan.inputs)], len(inputs)
        super().__init__(context)

    @property
    def input_slots(self) -> dict[str, int]:
        return {name: slot for slot, name in enumerate(self._names) if slot < self._first_output}

    @property
    def output_slots(self) -> dict[str, int]:
        return {name: slot for slot, name in enumerate(self._names) if slot >= self._first_output}

    @property
    def output_descriptors(self) -> dict[int, TensorDescriptor]:
        """By slot."""
        return dict(enumerate(self._descriptors[self._first_output :], self._first_output))

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        bodies = filled(slots, self._labels)
        for (label, _), body, expected in zip(self._labels, bodies, self._descriptors, strict=True):
            body.require_memory(label)
            if body.descriptor != expected:
                raise InvalidArgumentError(f"{label} is {body.descriptor}; expected {expected}")
        self._model_plan.enqueue(stream, [bodies[slot] for slot in self._read], bodies[self._first_output :])

    def _release(self) -> None:
        self._model_plan = self._plan = None  # type: ignore[assignment]
