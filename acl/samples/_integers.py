"""A configured product of 8-bit integers, which the benchmarks and the tuner call as they do a `Gemm`."""

from typing import Any

import numpy as np

from acl.core import TensorDescriptor
from acl.kernels import KernelConfig
from acl.runtime import ClQueue, ClTensor, Context, stream_of
from acl.samples._compiling import program_of
from acl.samples._form import Form


class IntegerGemm:
    def __init__(
        self,
        context: Context,
        a: TensorDescriptor,
        b: TensorDescriptor,
        constant_rhs: bool,
        config: KernelConfig | None,
    ) -> None:
        def function(ops: Any, left: Any, right: Any) -> Any:
            return ops.matmul_integer(left, right)

        form = Form(shapes=(), result=(), function=function, reference=np.matmul, weights=constant_rhs)
        self._context, self._program = context, program_of(context._engine, form, (a, b), config)
        (choice,) = self._program.plan(()).compiled.choices
        self.config, self.config_source = choice.config, choice.source

    def __call__(self, a: ClTensor, b: ClTensor, *, out: ClTensor, queue: ClQueue | None = None) -> None:
        self._program.run(stream_of(queue, self._context), [a._body, b._body, out._body])
