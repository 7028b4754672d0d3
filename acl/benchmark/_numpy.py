"""NumPy as a peer, on whichever BLAS it was built with."""

import numpy as np

from acl.benchmark._case import Case
from acl.benchmark._timing import Contender
from acl.core import DataType

_SPIN_SECONDS = 0.12  # OpenBLAS's threads spin for 2^28 clock ticks after a call


class NumPy:
    def __init__(self) -> None:
        from threadpoolctl import threadpool_info  # type: ignore[import-untyped]

        self.description = f"NumPy {np.__version__}"
        for pool in threadpool_info():
            if pool["user_api"] == "blas":
                kernel = f", {pool['architecture']} kernel" if pool.get("architecture") else ""
                library = f"{pool['internal_api']} {pool['version']}"
                self.description += f" on {library}{kernel}, {pool['num_threads']} threads"
                break

    def contenders(self, case: Case) -> dict[str, Contender]:
        if case.dtype is not DataType.FLOAT32:  # BLAS has no 16-bit types
            return {}
        a, b = case.host_operands
        out = np.full(case.out_shape, np.nan, np.float32)
        contender = Contender(
            call=lambda: np.matmul(a, b, out=out),
            wait=lambda: None,
            read=lambda: out.reshape(-1, case.shape.n)[case.rows],
            pause=_SPIN_SECONDS,
        )
        return {"numpy": contender}
