"""PyTorch as a peer for samples: the fastest of its ways, replayed from a CUDA graph."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from acl.benchmark._cuda import Cuda, calls_in_graph
from acl.benchmark._timing import Contender, time_in_turn
from acl.core import Array, logger
from acl.samples import Sample

_CHOOSING_SECONDS = 0.005


class Torch(Cuda):
    def sample_contenders(self, sample: Sample, inputs: Sequence[Array]) -> dict[str, Contender]:
        self._torch.cuda.empty_cache()  # each earlier graph had a pool of its own
        tensors, ways = [self._upload(each, sample.data_type) for each in inputs], {}
        for number, call in enumerate(sample.definition.torch(self._torch, *tensors)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    ways[str(number)] = self._replayed(call, calls_in_graph(sample.flops))
            except RuntimeError as error:  # each of its attention kernels takes only some problems
                logger.info("PyTorch's way %d does not run %s: %s", number, sample, error)
        seconds = time_in_turn(ways, _CHOOSING_SECONDS)
        return {"torch-graph": ways[min(seconds, key=seconds.__getitem__)]} if ways else {}

    def _replayed(self, call: Callable[[], Any], times: int) -> Contender:
        graph, out = self._capture(call, times)

        def read(inputs: object = call) -> Array:  # a graph holds bare addresses, so this keeps them alive
            result: Array = out.float().cpu().numpy()
            return result

        return Contender(graph.replay, self._torch.cuda.synchronize, read, times)
