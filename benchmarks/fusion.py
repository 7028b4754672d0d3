"""Times fused functions beside NumPy and onnxruntime on a CPU, or beside PyTorch on an NVIDIA GPU.

Run it as `python benchmarks/fusion.py`. Every result is checked against the peer's.
"""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import acl
from acl import ops
from acl.benchmark._timing import Contender, time_in_turn

# ResNet-50's distinct convolutions: image size, channels in and out, window, stride.
CONVOLUTIONS = [
    *[(224, 3, 64, 7, 2), (56, 64, 64, 1, 1), (56, 64, 64, 3, 1), (56, 64, 256, 1, 1), (56, 256, 64, 1, 1)],
    *[(56, 256, 128, 1, 1), (56, 128, 128, 3, 2), (28, 128, 512, 1, 1), (56, 256, 512, 1, 2)],
    *[(28, 512, 128, 1, 1), (28, 128, 128, 3, 1), (28, 512, 256, 1, 1), (28, 256, 256, 3, 2)],
    *[(14, 256, 1024, 1, 1), (28, 512, 1024, 1, 2), (14, 1024, 256, 1, 1), (14, 256, 256, 3, 1)],
    *[(14, 1024, 512, 1, 1), (14, 512, 512, 3, 2), (7, 512, 2048, 1, 1), (14, 1024, 2048, 1, 2)],
    *[(7, 2048, 512, 1, 1), (7, 512, 512, 3, 1)],
]
Node = tuple[str, str, dict[str, Any]]  # an ONNX operator, the names of its inputs, its attributes
_NOISE = np.random.default_rng(0).standard_normal((1 << 20) + 1, np.float32)


def random(shape: tuple[int, ...], dtype: str, scale: float = 1.0) -> Any:
    return np.resize((np.roll(_NOISE, sum(shape)) * scale).astype(dtype), shape)


def chain(x: Any, library: Any) -> Any:
    """Eight elementwise operators."""
    y = library.maximum(x * 1.5 + 0.25, 0.1)
    return library.sqrt(library.abs(y * y - x)) * 0.5


def contender(ctx: Any, function: Callable[..., Any], *tensors: Any) -> tuple[Contender, acl.ClTensor]:
    compiled = acl.fuse(function).compile(*tensors)
    out = compiled(*tensors)
    return Contender(lambda: compiled(*tensors, out=out), ctx.default_queue.finish, out.numpy), out


def check(result: Any, expected: Any) -> None:
    error = np.linalg.norm(result.astype(float) - expected) / np.linalg.norm(expected.astype(float))
    if not error < (1e-5 if result.dtype == np.float32 else 2e-3):
        raise SystemExit(f"wrong result: relative error {error:.1e}")


def report(name: str, ours: float, theirs: float, peer: str) -> float:
    print(f"{name:46} {ours * 1e6:10,.1f} us  {theirs * 1e6:10,.1f} us  {theirs / ours:5.2f}x {peer}")
    return theirs / ours


def on_cpu(ctx: Any) -> None:
    x = random((64 << 20,), "float32")
    ours, out = contender(ctx, lambda x: chain(x, ops), ctx.tensor(x))
    check(out.numpy(), chain(x, np))
    seconds = time_in_turn(
        {"acl": ours, "peer": Contender(lambda: chain(x, np), lambda: None, out.numpy)}, 1.0
    )
    report("8 elementwise operators, 256 MB", seconds["acl"], seconds["peer"], "NumPy")

    def race(name: str, function: Any, nodes: list[Node], x: Any, *constants: Any) -> float:
        """onnxruntime is given images, and the weights of convolutions, with their channels first."""
        ours, out = contender(ctx, function, ctx.tensor(x), *(acl.constant(ctx.tensor(c)) for c in constants))
        images = nodes[0][0].endswith(("Conv", "Pool"))
        arrays = [a.transpose(0, 3, 1, 2).copy() if images and a.ndim == 4 else a for a in (x, *constants)]
        call = onnxruntime_call(nodes, arrays, ctx.device.compute_units)
        check(out.numpy(), call().transpose(0, 2, 3, 1) if images else call())
        # Its threads spin for a while after each run.
        seconds = time_in_turn({"acl": ours, "peer": Contender(call, lambda: None, call, pause=0.05)}, 0.1)
        return report(name, seconds["acl"], seconds["peer"], "onnxruntime")

    for shape in (128, 384), (4096, 1024):
        x, weight = random(shape, "float32"), random(shape[1:], "float32")
        for axis in (1, 0):
            nodes: list[Node] = [("ReduceMean", "x0", {"axes": [axis], "keepdims": 0})]
            race(f"mean along axis {axis}, {shape}", partial(ops.mean, axis=axis), nodes, x)
        race(f"softmax, {shape}", ops.softmax, [("Softmax", "x0", {})], x)
        nodes = [("LayerNormalization", "x0 x1 x2", {})]
        race(f"layer norm, {shape}", ops.layer_norm, nodes, x, weight, weight)

    nodes = [("MaxPool", "x0", {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4})]
    pool = partial(ops.max_pool2d, size=3, stride=2, padding=1)
    race("max pool 3x3/2, 112 px, 64 channels", pool, nodes, random((1, 112, 112, 64), "float32"))
    nodes, x = [("GlobalAveragePool", "x0", {})], random((1, 7, 7, 2048), "float32")
    race("global average pool, 7 px, 2048 channels", ops.global_avg_pool2d, nodes, x)

    for shape in (1, 12, 128, 32), (1, 12, 512, 64):
        q, k, v = (
            random(shape, "float32", scale)[:, :, ::step] for scale, step in ((1, 1), (0.9, -1), (2, 1))
        )
        nodes = [("Transpose", "x1", {"perm": [0, 1, 3, 2]}), ("MatMul", "x0 y0", {})]
        nodes += [("Softmax", "y1", {}), ("MatMul", "y2 x2", {})]
        race(f"attention, {shape}", partial(ops.attention, scale=1), nodes, q * shape[-1] ** -0.5, k, v)

    ratios = []
    for size, inputs, outputs, taps, stride in CONVOLUTIONS:
        options = {"stride": stride, "padding": taps // 2}
        ratios.append(
            race(
                f"conv {taps}x{taps}/{stride}, {size} px, {inputs} to {outputs}",
                lambda x, w, b, options=options: ops.relu(ops.conv2d(x, w, b, **options)),
                [
                    ("Conv", "x0 x1 x2", {"strides": [stride] * 2, "pads": [taps // 2] * 4}),
                    ("Relu", "y0", {}),
                ],
                random((1, size, size, inputs), "float32"),
                random((outputs, taps, taps, inputs), "float32", 0.05),
                random((outputs,), "float32"),
            )
        )
    print(f"Convolutions with bias and ReLU: geometric mean {statistics.geometric_mean(ratios):.2f}x")
    print(
        "onnxruntime reorders the channels around each lone convolution or pool, as it need not in a model."
    )


def onnxruntime_call(nodes: list[Node], arrays: list[Any], threads: int) -> Callable[[], Any]:
    """Runs nodes whose results are y0 and on. The arrays are x0 and on, and all but x0 are constants."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [
            helper.make_node(op, names.split(), [f"y{i}"], **given)
            for i, (op, names, given) in enumerate(nodes)
        ],
        "peer",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, arrays[0].shape)],
        [helper.make_tensor_value_info(f"y{len(nodes) - 1}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, f"x{i}") for i, array in enumerate(arrays) if i],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x0": arrays[0]})[0]


def on_gpu(ctx: Any) -> None:
    import torch
    from torch.nn import functional

    torch.backends.cudnn.benchmark = True

    def race(
        name: str, function: Any, peer: Any, *arrays: Any, constants: int = 0, copy: bool = False
    ) -> float:
        """Against the peer, or with `copy` against copying the first array: the same bytes moved."""
        theirs, tensors = (
            [torch.from_numpy(each).cuda() for each in arrays],
            [ctx.tensor(each) for each in arrays],
        )
        for tensor in tensors[len(tensors) - constants :]:
            acl.constant(tensor)
        ours, out = contender(ctx, function, *tensors)
        expected = peer(*theirs)
        step = max(1, len(expected) // 4) if expected.ndim > 1 else 4099
        check(out[::-step].numpy(), expected.flip(0)[::step].cpu().numpy())
        call = (lambda: expected.copy_(theirs[0])) if copy else (lambda: peer(*theirs))
        seconds = time_in_turn(
            {"acl": ours, "peer": Contender(call, torch.cuda.synchronize, out.numpy)}, 0.04
        )
        return report(name, seconds["acl"], seconds["peer"], "a copy" if copy else "PyTorch")

    class Torch:
        maximum, sqrt, abs = torch.clamp_min, torch.sqrt, torch.abs

    x = random((1 << 28,), "float32")
    race("8 elementwise operators, 1 GB", lambda x: chain(x, ops), lambda x: chain(x, Torch), x, copy=True)
    for dtype in ("float32", "float16"):
        x, weight = random((65536, 1024), dtype), random((1024,), dtype)
        race(f"softmax, 65536 x 1024 {dtype}", ops.softmax, lambda x: x.softmax(-1), x, copy=True)
        normalise = lambda x, w, b: functional.layer_norm(x, (1024,), w, b)  # noqa: E731
        race(f"layer norm, 65536 x 1024 {dtype}", ops.layer_norm, normalise, x, weight, weight, copy=True)

    x, weight, bias = (
        random((4096, 4096), "float16"),
        random((4096, 4096), "float16", 1 / 64),
        random((4096,), "float16"),
    )
    race(
        "gelu(x @ w + b) + r, 4096^3 float16",
        lambda x, w, b, r: ops.gelu(x @ w + b) + r,
        lambda x, w, b, r: functional.gelu(torch.addmm(b, x, w)) + r,
        *(x, weight, bias, x[::-1].copy()),
    )
    for shape in (32, 12, 128, 32), (4, 16, 2048, 64):
        q, k, v = (
            random(shape, "float16", scale)[:, ::step].copy() for scale, step in ((1, 1), (0.9, -1), (2, 1))
        )
        race(f"attention, {shape} float16", ops.attention, functional.scaled_dot_product_attention, q, k, v)

    ratios = []
    for size, inputs, outputs, taps, stride in CONVOLUTIONS:
        options = {"stride": stride, "padding": taps // 2}

        def peer(x: Any, w: Any, b: Any, options: Any = options) -> Any:
            # Permuting NHWC tensors gives PyTorch its channels-last layout.
            y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), b, **options)
            return y.relu_().permute(0, 2, 3, 1)

        ratios.append(
            race(
                f"conv {taps}x{taps}/{stride}, {size} px, {inputs} to {outputs}, batch 32",
                lambda x, w, b, options=options: ops.relu(ops.conv2d(x, w, b, **options)),
                peer,
                random((32, size, size, inputs), "float16"),
                random((outputs, taps, taps, inputs), "float16", 0.05),
                random((outputs,), "float16"),
                constants=2,
            )
        )
    print(f"Convolutions with bias and ReLU: geometric mean {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    with acl.create_context() as context:
        print(f"{context.device.name:46} {'acl':>13}  {'peer':>13}")
        (on_cpu if context.device.is_cpu else on_gpu)(context)
