"""What `acl devices --check` runs: a small case of each kind and family, against float64 NumPy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import acl
from acl.core import FLOATS
from acl.kernels import KINDS, KernelConfig
from acl.samples import Expected, Sample, default_for, program_of, random_inputs, small_samples, tolerance_of


@dataclass(frozen=True)
class Finding:
    name: str
    error: float | None  # the largest, over the largest element; None if there is no finite answer
    problem: str | None


def self_test(context: acl.ClContext) -> Iterator[Finding]:
    """Each finding as it is made, so that a driver's crash shows how far it got."""
    for name, sample, config in _cases(context.device):
        try:
            error = _error(context, sample, config)
        except acl.AclError as fault:
            yield Finding(name, None, " ".join(str(fault).split()))
            continue
        problem = None if error <= tolerance_of(sample) else "the answer is wrong"
        yield Finding(name, error if math.isfinite(error) else None, problem)


def _cases(device: acl.DeviceInfo) -> Iterator[tuple[str, Sample, KernelConfig | None]]:
    """Each kind as it is chosen, and then each family on the first sample that it takes."""
    for kind in KINDS.values():
        samples = [small_samples(kind.name, dtype) for dtype in FLOATS.values()]
        yield from ((f"{kind.name}, {each[0].dtype}", each[0], None) for each in samples)
        for name in kind.families:
            for sample in (each for of_type in samples for each in of_type):
                if (config := default_for(sample, name, device)) is not None:
                    yield f"{kind.name}, {sample.dtype}, {name}", sample, config
                    break
    yield "convolution", small_samples("gemm", "f32")[-1], None


def _error(context: acl.ClContext, sample: Sample, config: KernelConfig | None) -> float:
    inputs = random_inputs(sample)
    tensors = [
        context.tensor(each) for each in (*inputs, np.full(sample.definition.result, np.nan, inputs[0].dtype))
    ]
    program = program_of(context._engine, sample.definition, sample.descriptors()[:-1], config)
    program.run(context._engine.stream, [each._body for each in tensors])
    return Expected(sample, inputs).error(tensors[-1].numpy())
