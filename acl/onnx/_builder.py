"""Builder: a sketch in the making, and the arrays that stand behind its constants."""

from acl import ops
from acl.core import Array, DataType, DeviceInfo, TensorDescriptor, data_type
from acl.fusion import GpuWorkloadContext, GpuWorkloadSketch, Operation, TensorInfo
from acl.graph import Tensor, formula, full, positions
from acl.onnx._host import unrepeated
from acl.onnx._weights import identity
from acl.runtime import Arranged, Context


@Operation
def _number(shape: tuple[int, ...], value: float, dtype: DataType) -> Tensor:
    return full(shape, value, dtype)


@Operation
def _positions(count: int) -> Tensor:
    return positions(count)


@Operation
def store(x: Tensor, dtype: DataType) -> Tensor:
    """A copy that, if it is stored at all, is stored densely in this shape and type."""
    return formula("copy", dtype, x)


class Builder:
    def __init__(self, context: Context, device: DeviceInfo) -> None:
        self.device = device
        self.sketch = GpuWorkloadSketch(GpuWorkloadContext._for_child(context))
        self.constants: dict[int, tuple[Array | Arranged, DataType]] = {}  # by tensor id
        self._infos: dict[object, TensorInfo] = {}
        self._copies: dict[tuple[int, str], TensorInfo] = {}

    def input(self, descriptor: TensorDescriptor) -> TensorInfo:
        return self.sketch.context.create_tensor_info(descriptor)

    def positions(self, count: int) -> TensorInfo:
        return _positions.create_op(self.sketch, count)

    def constant(self, array: Array, dtype: str | None = None) -> TensorInfo:
        """One number becomes a kernel argument. A transposed array is uploaded in the order that it has."""
        stored = data_type(dtype or array.dtype)
        if array.size <= 1:
            return _number.create_op(self.sketch, array.shape, array.item() if array.size else 0, stored)
        if array.dtype == object:
            listed: TensorInfo = ops.concat(
                [_number.create_op(self.sketch, (1,), each, stored) for each in array.flat]
            )
            return listed.reshape(array.shape)
        if (distinct := unrepeated(array)).size < array.size:
            return self.constant(distinct, dtype).broadcast_to(array.shape)
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        if not array.flags.c_contiguous and array.transpose(order).flags.c_contiguous:
            return self.constant(array.transpose(order), dtype).transpose(
                [*map(order.index, range(array.ndim))]
            )
        if (key := identity(array, stored)) not in self._infos:
            info = self.sketch.context.create_tensor_info(
                TensorDescriptor(array.shape, stored), constant=True
            )
            self._infos[key], self.constants[info.id] = info, (array, stored)
        return self._infos[key]

    def weights(self, given: Arranged) -> TensorInfo:
        if given not in self._infos:
            info = self.sketch.context.create_tensor_info(given.descriptor, constant=True)
            self._infos[given], self.constants[info.id] = info, (given, given.descriptor.dtype)
        return self._infos[given]

    def copy(self, tensor: TensorInfo, dtype: str) -> TensorInfo:
        if (key := (tensor.id, dtype)) not in self._copies:
            self._copies[key] = store(tensor, DataType(dtype))
        return self._copies[key]
