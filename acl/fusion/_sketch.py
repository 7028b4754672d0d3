"""GpuWorkloadSketch."""

from acl.core import InvalidArgumentError, TensorDescriptor, instance, may_overlap_itself
from acl.fusion._workload import GpuWorkloadContext, MemoryType, TensorInfo
from acl.graph import Node, input_node


class GpuWorkloadSketch:
    """A graph of any form. Add to it with `acl.ops.<name>.create_op`, and name its results with `output`.

    Writes to the user's tensors belong to the sketch that was made last.
    """

    def __init__(self, context: GpuWorkloadContext) -> None:
        self._workload = instance("context", context, GpuWorkloadContext)
        self._outputs: dict[int, tuple[TensorInfo, Node]] = {}
        self._writes = context._begin_sketch()
        self._blank: set[int] = set()  # outputs that had no descriptor, so hold nothing to read

    @property
    def context(self) -> GpuWorkloadContext:
        return self._workload

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(info for info, _ in self._outputs.values())

    def output(self, value: TensorInfo, destination: TensorInfo | None = None) -> TensorInfo:
        """Store a value in a user tensor, which is made if none is given and filled in if it is empty."""
        node = self._readable("the value", value)
        if destination is None:
            destination = self._workload.create_tensor_info()
        self._require_own("the destination", destination)
        if destination.memory_type is not MemoryType.USER:
            raise InvalidArgumentError("output: the destination must come from create_tensor_info")
        if destination.id in self._outputs or destination in self._writes:
            raise InvalidArgumentError(
                f"output: tensor {destination.id} is already an output of this sketch, or written in it"
            )
        if destination._filled is None:
            self._blank.add(destination.id)
            declared = TensorDescriptor(node.shape, node.dtype)
            destination._filled = destination._declared = input_node(declared, False, destination.id)
        elif (destination.shape, destination.dtype) != (node.shape, node.dtype):
            raise InvalidArgumentError(
                f"output: cannot store {node.dtype} {node.shape} in {destination.descriptor}"
            )
        elif destination._node.is_constant or may_overlap_itself(destination.descriptor):
            raise InvalidArgumentError(f"output: tensor {destination.id} is constant or overlaps itself")
        self._outputs[destination.id] = destination, node
        return destination

    def _readable(self, name: str, info: TensorInfo) -> Node:
        self._require_own(name, info)
        if self._writes is not self._workload._writes and (self._writes or self._workload._writes):
            raise InvalidArgumentError(
                "sketches that write must be built one after the other, and a later one has begun"
            )
        if info.id in self._outputs:
            raise InvalidArgumentError(
                f"tensor {info.id} is an output of this sketch; use the value stored in it"
            )
        return info._node

    def _require_own(self, name: str, info: TensorInfo) -> None:
        if instance(name, info, TensorInfo, "see create_tensor_info")._workload is not self._workload:
            raise InvalidArgumentError(f"{name} belongs to another workload context")
