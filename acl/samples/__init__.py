"""For every kind of kernel, a function that has given features: what the tuner, benchmarks and checks run."""

from acl.samples._checking import (
    PERIOD,
    Expected,
    junk,
    least_step,
    random_inputs,
    random_values,
    spots,
    tolerance_of,
)
from acl.samples._compiling import choice_for, compiled_for, default_for, error_of, program_of, takes
from acl.samples._form import Form
from acl.samples._integers import IntegerGemm
from acl.samples._sample import Sample, small_samples
from acl.samples._table import TABLE
from acl.samples._weights import WEIGHT_TYPES, representable, tensor_of

__all__ = [
    "PERIOD",
    "TABLE",
    "WEIGHT_TYPES",
    "Expected",
    "Form",
    "IntegerGemm",
    "Sample",
    "choice_for",
    "compiled_for",
    "default_for",
    "error_of",
    "junk",
    "least_step",
    "program_of",
    "random_inputs",
    "random_values",
    "representable",
    "small_samples",
    "spots",
    "takes",
    "tensor_of",
    "tolerance_of",
]
