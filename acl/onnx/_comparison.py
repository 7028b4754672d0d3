"""Compares a run with onnxruntime's, and finds the node at which the two part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from acl.core import Array, UnsupportedConfigError
from acl.onnx._reader import read_model
from acl.onnx._session import Session
from acl.onnx._support import value_types
from acl.onnx._tensors import DEVICE_TYPES

_AT_ONCE = 64  # values; a model's are too many to hold together


@dataclass(frozen=True)
class Difference:
    value: str
    node: str
    kind: str
    agrees: bool
    how: str


@dataclass(frozen=True)
class Comparison:
    tolerance: float
    agrees: bool
    outputs: list[Difference]
    first: Difference | None  # in the order of the model's nodes. An If or a Loop counts as one


def compare_with_onnxruntime(
    path: str,
    load: Callable[[Any], Session],
    feed: Mapping[str, Array],
    results: Mapping[str, Array],
    tolerance: float,
) -> Comparison:
    """`results` are those of `load(path)`. Floats may differ by `tolerance` times the largest of theirs."""
    model = import_module("onnx").load(path)
    makers = {name: node for node in model.graph.node for name in node.output if name}

    def differences(ours: Mapping[str, Array], run: Callable[[list[str]], list[Array]]) -> list[Difference]:
        found = []
        for name, theirs in zip(ours, run([*ours]), strict=True):
            node, kind = (makers[name].name or name, makers[name].op_type) if name in makers else (name, "")
            found.append(Difference(name, node, kind, *_judged(ours[name], theirs, tolerance)))
        return found

    outputs = differences(results, _reference(path, feed))
    if not (wrong := [each for each in outputs if not each.agrees]):
        return Comparison(tolerance, True, outputs, None)

    graph = read_model(model)
    types, behind = value_types(graph), graph.needed_for(each.value for each in wrong)[1]
    names = [x for x in makers if x in behind and x not in graph.constants and types.get(x) in DEVICE_TYPES]
    for name in sorted({*names} - {*graph.output_names}):
        model.graph.output.add().name = name
    reference = _reference(model.SerializeToString(), feed)
    with load(model) as session:
        for start in range(0, len(names), _AT_ONCE):
            some = names[start : start + _AT_ONCE]
            for each in differences(dict(zip(some, session.run(some, feed), strict=True)), reference):
                if not each.agrees:
                    return Comparison(tolerance, False, outputs, each)
    return Comparison(tolerance, False, outputs, wrong[0])


def _reference(model: str | bytes, feed: Mapping[str, Array]) -> Callable[[list[str]], list[Array]]:
    try:
        onnxruntime = import_module("onnxruntime")
    except ImportError:
        raise UnsupportedConfigError("the comparison needs onnxruntime: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level, sessions = 4, list[Any]()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

    def run(names: list[str]) -> list[Array]:
        try:
            if not sessions:
                sessions.append(onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]))
            return list(sessions[0].run(names, dict(feed)))
        except Exception as error:  # its errors have no other base
            raise UnsupportedConfigError(f"onnxruntime cannot run the model: {error}") from None

    return run


def _judged(ours: Array, theirs: Array, tolerance: float) -> tuple[bool, str]:
    if ours.shape != theirs.shape:
        return False, f"its shape is {ours.shape}, and onnxruntime's {theirs.shape}"
    if theirs.dtype.kind != "f":
        count = np.count_nonzero(ours != theirs)
        return not count, f"{count:,} of {ours.size:,} elements differ"
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return False, "the NaNs or infinities differ"
    error = np.abs(ours[finite] - theirs[finite]).max(initial=0) / (
        np.abs(theirs[finite]).max(initial=0) or 1
    )
    return bool(error <= tolerance), f"off by {error:.2g} of the largest value"
