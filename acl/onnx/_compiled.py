"""ModelOperator."""

from collections.abc import Sequence

from acl.core import TensorDescriptor
from acl.operators import Operator
from acl.runtime import Context, Program


class ModelOperator(Operator):
    """A model for some shapes, from `Session.compile`. It goes on working after its session is closed.

    In a pack, dense inputs take the slots from 0 in the model's order, and the outputs follow.
    """

    def __init__(
        self, context: Context, program: Program, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        self._configure(program)
        self._names, self._first_output = (*inputs, *outputs), len(inputs)
        self._slots = [(label, slot) for slot, label in enumerate(program.names)]
        self._outputs = [
            TensorDescriptor(node.shape, node.dtype) for node in self._shown.work.graph.outputs.values()
        ]
        for variant in program.variants.values():
            variant.hold(context._engine.stream)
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
        return dict(enumerate(self._outputs, self._first_output))
