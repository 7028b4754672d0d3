"""Whether acl can run a node. Nothing here knows an operator: the node is loaded, and then lowered."""

from collections.abc import Sequence
from dataclasses import dataclass

from acl.core import MAX_DIMENSIONS, AclError, TensorDescriptor, UnsupportedConfigError
from acl.onnx._allowance import allowance
from acl.onnx._builder import Builder
from acl.onnx._errors import UnsupportedModelError
from acl.onnx._graph import LOOP_START, ModelGraph
from acl.onnx._lowering import lower_node
from acl.onnx._model import supported_graph
from acl.onnx._operators import OPERATORS
from acl.onnx._support import value_types
from acl.onnx._tensors import DEVICE_TYPES
from acl.onnx._value import Value
from acl.onnx.provider._offer import Offer
from acl.runtime import Context

_SAMPLE_EXTENT = 32


@dataclass(frozen=True)
class Refusal:
    reason: str
    loads: bool = True  # one that does not load alone may among its neighbours, as when they share a float64
    is_limit: bool = True  # or else its shapes are wrong, which is no fault in a branch that is not taken


def reason_of(error: Exception) -> str:
    """Even a fault of acl's own costs only the nodes that meet it."""
    if isinstance(error, UnsupportedModelError):
        return "; ".join(error.problems)
    return str(error) if isinstance(error, AclError) else repr(error)


def checked_graph(offer: Offer, places: Sequence[int]) -> ModelGraph:
    """Raises if acl cannot load these nodes as one part."""
    graph = supported_graph(offer.graph(places, copies=False))
    for each in graph.inputs:
        if each.dtype not in DEVICE_TYPES:  # a Session would plan anew for each value of it
            raise UnsupportedConfigError(f"the type {each.dtype}, of the input {each.name!r}")
    return graph


class Judge:
    def __init__(self, context: Context, takes_control_flow: bool) -> None:
        self._context, self._takes_control_flow = context, takes_control_flow
        self._verdicts: dict[object, Refusal | None] = {}

    def refusals(self, offer: Offer) -> dict[int, Refusal]:
        """By the places of the nodes that have one."""
        found = {}
        for place in range(len(offer.nodes)):
            if (likeness := offer.likeness(place)) not in self._verdicts:
                self._verdicts[likeness] = self._verdict(offer, place)
            if (refusal := self._verdicts[likeness]) is not None:
                found[place] = refusal
        return found

    def _verdict(self, offer: Offer, place: int) -> Refusal | None:
        if offer.has_subgraphs(place) and not self._takes_control_flow:
            return Refusal("this onnxruntime does not let a provider take a node that has subgraphs")
        try:
            graph = checked_graph(offer, [place])
        except Exception as error:
            return Refusal(reason_of(error), loads=False)
        if any(len(each.shape or ()) > MAX_DIMENSIONS for each in graph.outputs):
            return Refusal(f"a result has more than {MAX_DIMENSIONS} dimensions")
        if offer.has_subgraphs(place):
            inner = (each for graph in offer.inside(place) for each in self.refusals(graph).values())
            return next((each for each in inner if each.loads and each.is_limit), None)
        try:
            self._lower(graph)
        except AclError as error:
            is_exact = all(isinstance(extent, int) for each in graph.inputs for extent in each.shape or ())
            if (is_limit := isinstance(error, UnsupportedConfigError)) or is_exact:
                return Refusal(str(error), is_limit=is_limit)
        return None

    @allowance()
    def _lower(self, graph: ModelGraph) -> None:
        """As far as needs no run, to meet the limits that depend on shapes. Open extents get any size."""
        builder, types = Builder(self._context, self._context.device), value_types(graph)
        values = {name: Value(array, builder) for name, array in graph.constants.items()}
        for each in graph.inputs:
            if each.shape is not None:
                shape = [extent if isinstance(extent, int) else _SAMPLE_EXTENT for extent in each.shape]
                values[each.name] = Value(builder.input(TensorDescriptor(shape, each.dtype)), builder)
        if any(node.kind in ("If", LOOP_START) for node in graph.nodes):  # in an operator's function
            return
        for node in graph.nodes:
            if not all(name in values for name in node.inputs if name):
                return
            inputs, known = [values.get(name) for name in node.inputs], OPERATORS[node.kind].known
            if any(place in known and x and not x.is_known for place, x in enumerate(inputs)):
                return
            values |= lower_node(node, inputs, types, graph.opset)
