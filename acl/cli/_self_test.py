"""What `acl devices --check` runs: a small case of each kind and family, against float64 NumPy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, product

import acl
from acl.core import FLOATS
from acl.kernels import GEMM, KINDS, KernelConfig
from acl.samples import Sample, default_for, error_of, small_samples, tolerance_of


@dataclass(frozen=True)
class Finding:
    name: str
    error: float | None  # the largest, over the largest element; None if there is no finite answer
    problem: str | None


def self_test(context: acl.ClContext) -> Iterator[Finding]:
    """Each finding as it is made, so that a driver's crash shows how far it got."""
    for name, sample, config in _cases(context.device):
        try:
            error = error_of(context, sample, config)
        except acl.AclError as fault:
            yield Finding(name, None, " ".join(str(fault).split()))
            continue
        problem = None if error <= tolerance_of(sample) else "the answer is wrong"
        yield Finding(name, error if math.isfinite(error) else None, problem)


def _cases(device: acl.DeviceInfo) -> Iterator[tuple[str, Sample, KernelConfig | None]]:
    """Each kind as it is chosen, and then each family on the first sample that it takes."""
    for kind in KINDS.values():
        samples = [small_samples(kind.name, dtype) for dtype in FLOATS.values()]
        codes = small_samples(kind.name, "qasymm8") if kind is GEMM else []
        yield from ((f"{kind.name}, {each[0].dtype}", each[0], None) for each in (*samples, codes) if each)
        for name, candidates in product(kind.families, ([*chain(*samples)], codes)):
            for sample in candidates:
                if (config := default_for(sample, name, device)) is not None:
                    yield f"{kind.name}, {sample.dtype}, {name}", sample, config
                    break
    yield "convolution", small_samples("gemm", "f32")[-1], None
