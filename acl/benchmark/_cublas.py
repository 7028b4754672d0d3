"""cuBLAS as a peer, through PyTorch: called eagerly, and replayed from a CUDA graph, its best case."""

from functools import partial
from typing import Any

from acl.benchmark._case import Case
from acl.benchmark._cuda import Cuda, calls_in_graph
from acl.benchmark._timing import Contender
from acl.core import CODES, Array, DeviceInfo, product_type
from acl.samples import junk


class CuBlas(Cuda):
    def __init__(self, device: DeviceInfo) -> None:
        super().__init__(device)
        self.description = f"cuBLAS through {self.description}"

    def contenders(self, case: Case) -> dict[str, Contender]:
        torch, shape = self._torch, case.shape
        dtype, multiply = getattr(torch, product_type(case.dtype).value), torch.matmul
        if case.dtype in CODES:
            if shape.batch > 1 or shape.trans_a or shape.m <= 16 or shape.n % 8 or shape.k % 8:
                return {}  # PyTorch has no integer product for it
            multiply = torch._int_mm

        def upload(stored: Array, transposed: bool) -> Any:
            tensor = self._upload(stored, case.dtype)
            return tensor.mT if transposed else tensor

        def read(out: Any) -> Array:
            rows: Array = out.view(-1, shape.n)[case.rows].double().cpu().numpy()
            return rows

        a, b = upload(case.stored_a, shape.trans_a), upload(case.stored_b, shape.trans_b)
        eager_out, graph_out = (torch.empty(case.out_shape, dtype=dtype, device="cuda") for _ in range(2))
        products = calls_in_graph(shape.flops)
        graph, _ = self._capture(partial(multiply, a, b, out=graph_out), products)
        for out in (eager_out, graph_out):
            out.fill_(junk(product_type(case.dtype)))
        # A graph holds bare addresses: the eager call keeps a and b alive, and `read` keeps its output.
        eager, wait = partial(multiply, a, b, out=eager_out), torch.cuda.synchronize
        wait()
        return {
            "cublas": Contender(eager, wait, partial(read, eager_out)),
            "cublas-graph": Contender(graph.replay, wait, partial(read, graph_out), products),
        }
