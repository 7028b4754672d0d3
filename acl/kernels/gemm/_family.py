"""What a family of matrix products provides."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from acl.core import (
    CODES,
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    Recipe,
    UnsupportedConfigError,
    ceil_div,
    present,
)
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes
from acl.kernels._rates import Rates
from acl.kernels.gemm._builder import GemmBuilder, add_parts
from acl.kernels.gemm._integers import join_codes
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import Split

# For `GemmBuilder.split`. Tensor cores add 16 of k at once, and their 16-bit results hide twice the error.
TENSOR_CORE_SPREAD = 32


@dataclass(frozen=True)
class GemmConfig(KernelConfig):
    """The config of a family of matrix products."""


C = TypeVar("C", bound=GemmConfig)


class GemmFamily(Family[GemmProblem, C]):
    packs_right: ClassVar[bool] = False  # has a layout of its own for a constant right matrix
    takes_prologue: ClassVar[bool] = False
    widens_right: ClassVar[bool] = False  # reads 16-bit weights for f32; one that packs them must
    word: ClassVar[DataType | None] = None  # the elements as which it takes codes; see `join_codes`

    @abstractmethod
    def build(self, builder: GemmBuilder, config: C) -> None:
        """Add the launches that compute `builder.problem`, which has no extent of 0."""

    @abstractmethod
    def tile(self, config: C, device: DeviceInfo) -> tuple[int, int]:
        """The rows and columns that are computed together, and paid for even where the result is smaller."""

    def cost(self, problem: GemmProblem, config: C, device: DeviceInfo) -> float:
        m, n, k, batches = map(present, (problem.m, problem.n, problem.k, problem.batches))
        (rows, columns), rates = self.tile(config, device), Rates.of(device)
        padded = batches * ceil_div(m, rows) * rows * ceil_div(n, columns) * columns * k
        if not self.trial:
            return rates.seconds(problem.traffic, padded)
        is_unfolded = problem.window is not None and problem.left_alignment < FULL_ALIGNMENT
        unfolding = rates.seconds(2 * batches * m * k * problem.dtype.itemsize, 0) if is_unfolded else 0
        return unfolding + rates.seconds(problem.traffic, rates.product_operations(padded, problem.dtype))

    def generate(self, problem: GemmProblem, config: C, device: DeviceInfo) -> Recipes:
        if problem.prologue and not self.takes_prologue:
            raise UnsupportedConfigError("it does not make its own left matrix")
        if problem.m * problem.n * problem.batches == 0:
            return Recipes(Recipe())
        if problem.k == 0:
            return Recipes(Recipe((add_parts(problem, Split(0, 0), device),)))
        builder = GemmBuilder(problem, device)
        if problem.dtype in CODES and self.word:
            join_codes(builder, self.word, self.packs_right)
        elif problem.b.dtype.itemsize < problem.dtype.itemsize and not (self.widens_right or problem.weights):
            builder.align("b", problem.dtype)
        elif problem.constant_rhs and not self.packs_right:
            builder.align("b")
        self.build(builder, config)
        return builder.recipe()
