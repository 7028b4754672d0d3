"""What is supported, for the tests and for docs/models.md. To update that: python -m tests.onnx.claims"""

import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from acl.onnx import backend
from acl.onnx._operators import OPERATORS, _registry
from acl.onnx._support import OLDEST_OPSET

PAGE = Path(__file__).parents[2] / "docs" / "models.md"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)

KNOWN_FAILURES = {
    r"test_dft_inverse(_opset19)?": "it expects NumPy's rounding error of 2e-7 where the answer is exactly 0",
    r"test_bernoulli.*_expanded": "it expects the very numbers that NumPy draws",
    # Operators spelled out as their function bodies. The operators themselves pass these cases.
    r"test_logsoftmax_small_log_probability_float32_.*_expanded(_ver18)?": "ONNX's evaluator fails it too",
    r"test_attention_4d_causal_fp16_expanded": "two elements are off by two units in the last place",
}
_TYPES = {
    _registry.ANY: "any",
    _registry.NUMBER: "numbers",
    _registry.FLOAT: "floats",
    _registry.INTEGER: "integers",
}


@cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
        cases = load_model_tests(kind="node")
    for opset in (opset for case in cases for opset in case.model.opset_import if not opset.domain):
        opset.version = max(opset.version, OLDEST_OPSET)  # a case has the opset of its operator's last change
    return cases


@cache
def claimed_cases():
    return [case for case in node_cases() if backend.is_compatible(case.model)]


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def assert_similar(wanted, results, case):
    Runner.assert_similar_outputs(wanted, results, case.rtol, case.atol)


def known_failure(case):
    return next((why for pattern, why in KNOWN_FAILURES.items() if re.fullmatch(pattern, case.name)), None)


def is_outdated(case):
    """Older releases of onnx expect `align_corners` to miss the last corner, unlike onnxruntime."""
    (inputs, outputs), *_ = case.data_sets
    return bool(re.fullmatch(r"test_resize_downsample_scales_\w+_align_corners", case.name)) and (
        outputs[0].flat[-1] not in inputs[0]
    )


def counts():
    lines = [
        f"| Node tests of onnx {onnx.__version__} | All | Refused at load | Pass | Fail |",
        "|---" * 5 + "|",
    ]
    for label, expanded in ("One operator", False), ("Its function body (`_expanded`)", True):
        every, claimed = (
            [case for case in cases if ("_expanded" in case.name) == expanded]
            for cases in (node_cases(), claimed_cases())
        )
        failed = sum(known_failure(case) is not None for case in claimed)
        numbers = len(every), len(every) - len(claimed), len(claimed) - failed, failed
        lines.append(f"| {label} | {' | '.join(f'{each:,}' for each in numbers)} |")
    return "\n".join(lines) + "\n"


def operator_table():
    """Operators with the same types and limits share a row."""
    rows = {}
    for kind, definition in sorted(OPERATORS.items()):
        if not kind.startswith("acl."):
            types = _TYPES.get(frozenset(definition.types)) or ", ".join(definition.types)
            rows.setdefault((_limits(definition), types), []).append(kind)
    lines = ["| Operators | First input | Limits |", "|---|---|---|"]
    for (limits, types), names in sorted(rows.items(), key=lambda row: (bool(row[0][0]), row[1])):
        lines.append(f"| {', '.join(names)} | {types} | {limits} |")
    return "\n".join(lines) + "\n"


def _limits(definition):
    choices = {name: definition.choices(name) for name in definition.attributes}
    notes = [definition.note] + [
        f"`{name}`: {', '.join(map(str, values))}"
        for name, values in choices.items()
        if values and values != (0, 1) and name != "auto_pad"
    ]
    return ". ".join(filter(None, notes))


if __name__ == "__main__":
    PAGE.write_text(GENERATED.sub(lambda _: f"{counts()}\n{operator_table()}", PAGE.read_text()))
