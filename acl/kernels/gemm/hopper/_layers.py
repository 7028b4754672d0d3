"""Blocks for the layers of models. The built-in trees are fitted on bare products, which favour others.

Each rule was measured on an H100, on the layers of twelve image and text models at batches of 1 and 32.
"""

from acl.core import CODES, FULL_ALIGNMENT, ceil_div, is_multiple
from acl.kernels.gemm._problem import GemmProblem

_COSTLY = 10  # operations for each element, as in GELU


def block_for_layer(problem: GemmProblem, usual_columns: int) -> tuple[int, int, int, int] | None:
    """The fields of a config that beats the trees' choice, whose tiles have `usual_columns`."""
    if problem.dtype in CODES or problem.left_alignment < FULL_ALIGNMENT or not is_multiple(problem.n, 8):
        return None
    problem = problem.typical
    m, n, k, results = problem.m, problem.n, problem.k, problem.m * problem.n * problem.batches
    if problem.window and k >= 2048 and ceil_div(m, 64) * ceil_div(n, 64) * problem.batches <= 66:
        return 64, 64, 6, 0  # a window's loads are slow, so a second launch pays sooner
    if not problem.epilogue_operations or results < 2e6:
        return None
    # With two work-groups to a compute unit, one multiplies while the other stores.
    if k <= 128 and results >= 4e6:
        return 128, 64, 3, 1
    if k <= 512 and usual_columns == 256 and problem.epilogue_reads:
        return 64, 128, 3, 1
    if k <= 512 and usual_columns == 256 and problem.epilogue_operations >= _COSTLY:
        return 128, 192, 3, 1
    return None
