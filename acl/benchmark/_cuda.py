"""PyTorch on an NVIDIA GPU, and its CUDA graphs."""

import importlib
from collections.abc import Callable
from typing import Any

from acl.core import Array, DataType, DeviceInfo, UnsupportedTargetError

# A graph holds enough small calls to hide the cost of launching it.
_GRAPH_CALLS = 32
_GRAPH_FLOPS = 10**11


def calls_in_graph(flops: int) -> int:
    return max(1, min(_GRAPH_CALLS, _GRAPH_FLOPS // flops))


class Cuda:
    def __init__(self, device: DeviceInfo) -> None:
        if not device.sm_version:
            raise UnsupportedTargetError(f"{device.name} is not an NVIDIA GPU")
        self._torch = torch = importlib.import_module("torch")
        names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        if not names:
            raise UnsupportedTargetError(f"PyTorch {torch.__version__} sees no CUDA device")
        torch.cuda.set_device(names.index(device.name) if device.name in names else 0)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self._capture_stream = torch.cuda.Stream()
        self.description = f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}, TF32 off"

    def _upload(self, stored: Array, dtype: DataType) -> Any:
        bits = stored.view(f"int{8 * stored.itemsize}")  # PyTorch does not know NumPy's bfloat16
        return self._torch.from_numpy(bits).cuda().view(getattr(self._torch, dtype.value))

    def _capture(self, call: Callable[[], Any], times: int) -> tuple[Any, Any]:
        """A graph, and what its last call returns.

        Not by torch.cuda.graph, which collects garbage and empties the allocator every time.
        """
        cuda = self._torch.cuda
        graph = cuda.CUDAGraph()
        cuda.synchronize()
        with cuda.stream(self._capture_stream):
            call()  # a library makes its handle and workspace at first use, which a capture cannot record
            cuda.synchronize()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                for _ in range(times):
                    result = None  # so that each call writes to the same memory, as ours do
                    result = call()
            finally:
                graph.capture_end()
        return graph, result
