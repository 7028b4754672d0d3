"""Times any ONNX models beside onnxruntime on a CPU, in f32, from NumPy inputs to NumPy outputs.

    python -m benchmarks.published det.onnx:1,3,736,736 rec.onnx:6,3,48,320 bert.onnx:1,128 magika.onnx

A shape after a colon serves every input that has open sizes. Without one, open sizes are 1. It exits with 1
if a result differs from onnxruntime's.

No model is kept here. `pip download --no-deps rapidocr-onnxruntime magika` fetches two wheels, which are zip
files that hold theirs. `python -m benchmarks.models --folder` keeps ResNet-50, and
`python -m benchmarks.mobilenets` writes two MobileNets. MiniLM is Xenova/all-MiniLM-L6-v2 on Hugging Face.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import acl
from acl.benchmark._timing import Contender, time_in_turn

_TOLERANCE = 1e-3  # of the largest result. Some models amplify rounding on random inputs, on both sides
_SPINNING = 0.1  # onnxruntime's threads go on spinning after a run

Feed = dict[str, Any]


def random_inputs(reference: Any, shape: tuple[int, ...]) -> Feed:
    """Integers are small enough for any table of words or bytes. Masks hide nothing."""
    random, feed = np.random.default_rng(0), {}
    for each in reference.get_inputs():
        sizes = [size if isinstance(size, int) and size > 0 else None for size in each.shape]
        extents = shape if shape and None in sizes else [size or 1 for size in sizes]
        dtype = np.dtype(each.type.removeprefix("tensor(").removesuffix(")").replace("float", "f"))
        if dtype.kind == "f":
            feed[each.name] = random.standard_normal(extents).astype(dtype)
        elif "mask" in each.name or "type" in each.name:
            feed[each.name] = np.ones(extents, dtype)
        else:
            feed[each.name] = random.integers(0, 256, extents).astype(dtype)
    return feed


def largest_error(results: list[Any], expected: list[Any]) -> float:
    pairs = (
        (np.asarray(ours, float), np.asarray(theirs, float))
        for ours, theirs in zip(results, expected, strict=True)
    )
    return float(
        np.max([np.abs(ours - theirs).max() / (np.abs(theirs).max() or 1) for ours, theirs in pairs])
    )


def print_profile(session: Any, feed: Feed, most: int) -> None:
    """Launches that do the same work share a line."""
    record = session.profile({name: session.context.tensor(each) for name, each in feed.items()})
    by_work, by_name = defaultdict(list), defaultdict(list)
    for each in record.kernels:
        by_work[each.name, each.shape, each.operators, each.config].append(each.seconds)
        by_name[each.name].append(each.seconds)
    busy = sum(each.seconds for each in record.kernels)
    print(f"  {len(record.kernels)} kernels take {busy * 1e3:.2f} ms of {record.seconds * 1e3:.2f} ms")
    for name, times in sorted(by_name.items(), key=lambda each: -sum(each[1])):
        print(f"  {sum(times) * 1e6:9,.0f} us {len(times):3} x {name}")
    print("  The longest:")
    for (name, shape, operators, config), times in sorted(by_work.items(), key=lambda each: -sum(each[1]))[
        :most
    ]:
        work = f"{name} {shape} {', '.join(operators)}"
        print(f"  {sum(times) * 1e6:9,.0f} us {len(times):3} x {work:80} {config or ''}".rstrip())


def measure(model: str, ctx: acl.IContext, options: argparse.Namespace) -> tuple[float, bool]:
    """How many times as fast acl is, and whether its results are right."""
    path, _, sizes = model.partition(":")
    reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    session = acl.onnx.Session(path, context=ctx, precision="f32")
    feed = random_inputs(reference, tuple(int(size) for size in sizes.split(",") if size))
    calls = {"acl": lambda: session.run(None, feed), "onnxruntime": lambda: reference.run(None, feed)}
    error = largest_error(calls["acl"](), calls["onnxruntime"]())
    sides = {side: Contender(call, lambda: None, call, pause=_SPINNING) for side, call in calls.items()}
    times = time_in_turn(sides, options.seconds)
    ratio, right = times["onnxruntime"] / times["acl"], error < _TOLERANCE
    figures = "".join(f"{seconds * 1e3:11.2f} ms" for seconds in times.values())
    print(f"{Path(model).name:36}{figures}{ratio:8.2f}x{error:10.1e}{'' if right else '  WRONG'}", flush=True)
    if options.profile:
        print_profile(session, feed, options.profile)
    return ratio, right


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="FILE[:SHAPE]")
    parser.add_argument("--seconds", type=float, default=1.0, help="for timing each side")
    parser.add_argument(
        "--profile", nargs="?", const=15, type=int, metavar="N", help="list the N longest kernels"
    )
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    with acl.create_context() as ctx:
        print(f"{ctx.device.name}, onnxruntime {onnxruntime.__version__}")
        print(f"{'model':36}{'acl':>14}{'onnxruntime':>14}{'ratio':>9}{'error':>10}")
        ratios, right = zip(*(measure(model, ctx, options) for model in options.models), strict=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
