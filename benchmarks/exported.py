"""Runs exported models through the C runner beside Python: bits, time, size, start and memory.

    python -m benchmarks.exported [--seeded] [--model NAME]... [--folder FOLDER]

Both sides go from arrays to arrays. CC, CFLAGS and LDFLAGS reach the compiler, which needs <CL/cl.h>.
It exits with 1 if any bit differs.
"""

import argparse
import logging
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

import acl
from acl.core import at_sizes
from acl.runtime import Body, transfer
from benchmarks import applications, models, quantized_models
from benchmarks.models import Feed, report

MODELS = ("minilm", "resnet50", "minilm-int8", "ocr")
WIDTHS, WIDTH = (320, 376, 250), acl.Dim("width", min=65, max=640)
RUNNER = Path(acl.__file__).with_name("export") / "runner"
_WRAPPED = ("calloc", "free", "clCreateBuffer", "clReleaseMemObject")
_ROUNDS, _STARTS, _NOISE = 21, 9, 0.02


def compiled(output: Path, *arguments: str | Path) -> Path:
    given = [word for name in ("CFLAGS", "LDFLAGS") for word in shlex.split(os.environ.get(name, ""))]
    command = [os.environ.get("CC", "cc"), "-O2", f"-I{RUNNER}", RUNNER / "acl_runner.c", *arguments, *given]
    subprocess.run([*command, "-l:libOpenCL.so.1", "-o", output], check=True)
    return output


def seeded_reader() -> onnx.ModelProto:
    """A line reader in the manner of PP-OCR: separable convolutions, attention, and classes."""
    random, weights, lines, before = np.random.default_rng(0), {}, [], 3

    def weight(*shape: int, fan: int) -> str:
        weights[name := f"w{len(weights)}"] = random.standard_normal(shape, np.float32) * (2 / fan) ** 0.5
        return name

    for at, (channels, down, across) in enumerate(
        [(32, 2, 2), (64, 2, 1), (128, 2, 2), (256, 2, 2), (256, 3, 1)]
    ):
        groups, middle = (1, 16) if at == 0 else (before, before)
        filters = weight(middle, before // groups, 3, 3, fan=9 * before // groups)
        lines.append(
            f"d{at} = Conv<group={groups}, pads=[1,1,1,1], strides=[{down},{across}]>(x{at}, {filters})"
        )
        lines.append(f"p{at} = Conv(d{at}, {weight(channels, middle, 1, 1, fan=middle)})")
        lines.append(f"x{at + 1} = HardSwish(p{at})")
        before = channels
    lines += [f"{name} = MatMul(line, {weight(256, 256, fan=4096)})" for name in "qkv"]
    text = f"""<ir_version: 10, opset_import: ["": 18]>
    reader (float[1,3,48,width] x0) => (float[1,steps,6625] y) <int64[3] flat = {{1,256,-1}}> {{
        {" ".join(lines[:-3])}
        columns = Reshape(x5, flat) line = Transpose<perm=[0,2,1]>(columns) {" ".join(lines[-3:])}
        turned = Transpose<perm=[0,2,1]>(k) scores = MatMul(q, turned) shares = Softmax(scores)
        mixed = MatMul(shares, v) sum = Add(line, mixed)
        logits = MatMul(sum, {weight(256, 6625, fan=256)}) y = Softmax(logits) }}"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def model_file(name: str, seeded: bool, folder: Path) -> Path:
    """A folder that has PP-OCR's ocr-rec.onnx gives that, even for `seeded`."""
    if name in ("minilm", "resnet50"):
        return models.model_file(name, seeded, folder)
    if name == "ocr" and (not seeded or (folder / "ocr-rec.onnx").exists()):
        return applications.model_file("ocr-rec", folder)
    if not seeded:
        return quantized_models.model_file("minilm", folder)
    if not (path := folder / f"{name}-random.onnx").exists() and name == "ocr":
        onnx.save(seeded_reader(), path)
    elif not path.exists():
        logging.disable(logging.WARNING)
        quantized_models.quantization.quantize_dynamic(models.model_file("minilm", True, folder), path)
    return path


class Native:
    """A process that has run an exported file once on a feed."""

    def __init__(self, program: Path, file: Path, feed: Feed, sizes: Sequence[str]) -> None:
        self._folder, self._first = file.parent, len(feed)
        for place, array in enumerate(feed.values()):
            array.tofile(self._folder / str(place))
        started, pipe = time.perf_counter(), subprocess.PIPE
        self._process = subprocess.Popen(
            [program, file, self._folder, *sizes], stdin=pipe, stdout=pipe, bufsize=0
        )
        self._line()
        self.start = time.perf_counter() - started
        self.heap, self.buffers, self.resident = map(int, self._line().split())

    def time(self, runs: int) -> float:
        self._process.stdin.write(b"%d\n" % runs)
        return float(self._line())

    def outputs(self, count: int) -> list[bytes]:
        return [(self._folder / str(self._first + place)).read_bytes() for place in range(count)]

    def close(self) -> "Native":
        self._process.communicate()
        return self

    def _line(self) -> bytes:
        return self._process.stdout.readline() or sys.exit("the runner failed")


def time_in_turn(native: Native, session: Any, feed: Feed, seconds: float) -> tuple[float, float, float]:
    """The medians of the runner's time, of Python's, and of their ratio in each round."""

    def python(runs: int) -> float:
        session.run(None, feed)
        started = time.perf_counter()
        for _ in range(runs):
            session.run(None, feed)
        return (time.perf_counter() - started) / runs

    runs, pairs = max(1, round(seconds / _ROUNDS / python(1))), []
    for turn in range(_ROUNDS):
        step = -1 if turn % 2 else 1
        pairs.append([side(runs) for side in (native.time, python)[::step]][::step])
    ours, theirs = zip(*pairs, strict=True)
    return *map(statistics.median, (ours, theirs)), statistics.median(b / a for a, b in pairs)


def weights_and_scratch(session: Any, feed: Feed) -> int:
    """The bytes of those that Python's plan for the feed needs. Equal weights count once."""
    _, program, shapes, _ = session._first_stage(session._outputs(None), feed)
    variant = program.plan(shapes.sizes)
    spans = (
        Body(acl.TensorDescriptor(x.end - x.start, "uint8"), x.storage, x.start) for x in variant.resident
    )
    weights = {transfer.read(program.engine, each).tobytes() for each in spans}
    return sum(map(len, weights)) + at_sizes(variant.compiled.chained.scratch_bytes, shapes.sizes)


def measure(name: str, options: argparse.Namespace, folder: Path, work: Path) -> bool:
    """Whether all the bits are the same."""
    path, file, same = model_file(name, options.seeded, folder), work / "model.aclx", True
    with acl.create_context() as ctx:
        precision = options.precision or ("f32" if ctx.device.is_cpu or "int8" in name else "f16")
        print(f"{name} ({path.name}), {precision}, {ctx.device.name}")
        session = (new_session := partial(acl.onnx.Session, path, context=ctx, precision=precision))()
        names = [each.name for each in session.get_inputs()]
        if name == "ocr":
            noise = np.random.default_rng(0).standard_normal
            cases = [({names[0]: noise((1, 3, 48, n), np.float32)}, [f"width={n}"]) for n in WIDTHS]
            shapes = {names[0]: (1, 3, 48, WIDTH)}
        else:
            feed = dict(zip(names, models.inputs_for(name.partition("-")[0], 1).values(), strict=True))
            cases, shapes = [(feed, [])], {key: each.shape for key, each in feed.items()}
        summary = acl.export.save_model(session, file, shapes)
        report("file", f"{summary.size / 1e6:.1f} MB, {summary.recipes} recipes, {summary.programs} programs")
        for feed, sizes in cases:
            session = new_session()  # whose kernels are then those for this size
            expected, label = (
                [each.tobytes() for each in session.run(None, feed)],
                "".join(f", {x}" for x in sizes),
            )
            Native(work / "exported", file, feed, sizes).close()  # fills the caches
            if options.only == "build":
                continue
            native = Native(work / "exported", file, feed, sizes)
            first = native.outputs(len(expected))
            ours, theirs, ratio = time_in_turn(native, session, feed, options.seconds)
            is_same = first == native.close().outputs(len(expected)) == expected
            same &= report(f"bits{label}", "the same" if is_same else "DIFFERENT", "the same", is_same)
            figure = f"{ours * 1e3:.3f} ms and {theirs * 1e3:.3f} ms: {ratio:.2f}x"
            report("runner and Python", figure, f"1x, to within {_NOISE:.0%}", ratio >= 1 - _NOISE)
            needed = weights_and_scratch(session, feed)
            extra = native.heap + native.buffers - needed
            report(
                "memory of its own",
                f"{extra / 1e6:.2f} MB, beside {needed / 1e6:.1f} MB",
                "under 5 MB",
                extra < 5e6,
            )
            if ctx.device.is_cpu:
                rest = native.resident - int(subprocess.check_output(work / "exported")) - needed
                report(
                    "resident, with the programs", f"{rest / 1e6:.1f} MB more than those and an idle driver"
                )
        if options.only != "build":
            starts = (Native(work / "exported", file, *cases[0]).close().start for _ in range(_STARTS))
            seconds, target = (
                statistics.median(starts),
                "under 0.25 s" * (name == "minilm" and ctx.device.is_cpu),
            )
            report("new process to first result", f"{seconds:.3f} s", target, seconds < 0.25)
    return same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--seeded", action="store_true", help="seeded weights, so nothing is downloaded")
    parser.add_argument("--precision", choices=("f32", "f16"), help="default: f16 on a GPU, but for int8")
    parser.add_argument("--folder", type=Path, help="keep the ONNX models here, and reuse them")
    parser.add_argument("--only", choices=("build",), help="stop once the caches are full")
    parser.add_argument("--seconds", type=float, default=2.0, help="for timing each side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as spare:
        (folder := options.folder or Path(spare)).mkdir(parents=True, exist_ok=True)
        work, here = Path(spare), Path(__file__).parent
        size = compiled(work / "example", here.parent / "examples/c/run_exported.c").stat().st_size
        report("run_exported, with -O2", f"{size / 1e3:.1f} KB, not stripped", "under 100 KB", size < 1e5)
        compiled(work / "exported", here / "exported.c", *(f"-Wl,--wrap={each}" for each in _WRAPPED))
        same = [measure(name, options, folder, work) for name in options.model or MODELS]
    sys.exit(not all(same))


if __name__ == "__main__":
    main()
