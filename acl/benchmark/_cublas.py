"""cuBLAS as a peer, through PyTorch: called eagerly, and replayed from a CUDA graph, its best case."""

import importlib
from functools import partial
from typing import Any

from acl.benchmark._case import Case
from acl.benchmark._timing import Contender
from acl.core import Array, DeviceInfo, UnsupportedTargetError

# A graph holds enough small products to hide the cost of launching it.
_GRAPH_PRODUCTS = 32
_GRAPH_FLOPS = 10**11


class CuBlas:
    def __init__(self, device: DeviceInfo) -> None:
        if not device.sm_version:
            raise UnsupportedTargetError(f"{device.name} is not an NVIDIA GPU")
        self._torch = torch = importlib.import_module("torch")
        names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        if not names:
            raise UnsupportedTargetError(f"PyTorch {torch.__version__} sees no CUDA device")
        torch.cuda.set_device(names.index(device.name) if device.name in names else 0)
        torch.backends.cuda.matmul.allow_tf32 = False
        self._capture_stream = torch.cuda.Stream()
        self.description = (
            f"cuBLAS through PyTorch {torch.__version__} on {torch.cuda.get_device_name()}, TF32 off"
        )

    def contenders(self, case: Case) -> dict[str, Contender]:
        torch, shape = self._torch, case.shape
        dtype = getattr(torch, case.dtype.value)

        def upload(stored: Array, transposed: bool) -> Any:
            bits = stored.view(f"int{8 * stored.itemsize}")  # PyTorch does not know NumPy's bfloat16
            tensor = torch.from_numpy(bits).cuda().view(dtype)
            return tensor.mT if transposed else tensor

        def read(out: Any) -> Array:
            rows: Array = out.view(-1, shape.n)[case.rows].float().cpu().numpy()
            return rows

        a, b = upload(case.stored_a, shape.trans_a), upload(case.stored_b, shape.trans_b)
        eager_out, graph_out = (torch.empty(case.out_shape, dtype=dtype, device="cuda") for _ in range(2))
        products = max(1, min(_GRAPH_PRODUCTS, _GRAPH_FLOPS // shape.flops))
        graph = self._capture(partial(torch.matmul, a, b, out=graph_out), products)
        for out in (eager_out, graph_out):
            out.fill_(float("nan"))
        # A graph holds bare addresses: the eager call keeps a and b alive, and `read` keeps its output.
        eager, wait = partial(torch.matmul, a, b, out=eager_out), torch.cuda.synchronize
        wait()
        return {
            "cublas": Contender(eager, wait, partial(read, eager_out)),
            "cublas-graph": Contender(graph.replay, wait, partial(read, graph_out), products),
        }

    def _capture(self, call: partial[Any], times: int) -> Any:
        """Not by torch.cuda.graph, which collects garbage and empties the allocator every time."""
        cuda = self._torch.cuda
        graph = cuda.CUDAGraph()
        cuda.synchronize()
        with cuda.stream(self._capture_stream):
            call()  # cuBLAS makes its handle and workspace at first use, which a capture cannot record
            cuda.synchronize()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                for _ in range(times):
                    call()
            finally:
                graph.capture_end()
        return graph
