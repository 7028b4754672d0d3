"""What is exported gives the bits that Python gives, through the runner on a real driver."""

import os
import sys
from functools import partial

import numpy as np
import onnx
import pyopencl as cl
import pytest
from export import layer
from export.support import Refusal, assert_same_bits, describe
from fusion.graphs import Graph
from fusion.test_random_graphs import placed

import acl
from acl import TensorDescriptor, ops
from acl.core import POCL, greater, lesser
from acl.export import save_function, save_model, save_sketch

noise = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
double = acl.fuse(lambda x: x * 2)


def model_of(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


@pytest.fixture(scope="module")
def stateful(ctx, tmp_path_factory):
    layer.export(ctx, path := tmp_path_factory.mktemp("layer") / "layer.aclx")
    return path


@pytest.fixture(scope="module")
def doubling(ctx, tmp_path_factory):
    vector = TensorDescriptor((acl.Dim("n", min=65537, max=200_000),), "float32")
    save_function(double, path := tmp_path_factory.mktemp("double") / "double.aclx", [vector], context=ctx)
    return path


def test_state_lasts_between_runs_and_recipes_and_each_runner_has_its_own(load, stateful):
    first, second = load(stateful), load(stateful.read_bytes())
    for runner, count, call in [(first, 6, 11), (first, 3, 12), (second, 5, 11), (first, 5, 13)]:
        ids = np.arange(count, dtype=np.int32)
        np.testing.assert_array_equal(runner(ids, count=count)[0], layer.expected(ids, call))
    found = [
        (x.name, x.type, x.role, x.shape[: x.rank], x.strides[: x.rank], x.size) for x in first.tensors()
    ]
    assert found == [(b"ids", b"int32", 0, [5], [4], 20), (b"result 0", b"float32", 1, [5, 9], [36, 4], 180)]


def test_state_that_only_some_sizes_write_stays_apart_from_equal_weights(ctx, load, file):
    total, zeros = (ctx.tensor(np.zeros(4, np.float32)) for _ in range(2))

    @acl.fuse
    def step(x, total, zeros):
        if x.shape[0] == 2:
            total += x[0]
        return x + total - zeros

    save_function(step, file, [TensorDescriptor((acl.Dim("n", max=2), 4), "float32"), total, zeros])
    runner = load(file)
    assert [runner(np.ones((n, 4), np.float32), n=n)[0][0, 0] for n in (1, 2, 1, 2)] == [1, 2, 2, 3]


def test_outputs_keep_their_places_when_a_dicts_order_changes(ctx, load, file):
    @acl.fuse
    def both(x):
        return dict(sorted({"same": x, "double": 2 * x}.items(), reverse=bool(x.shape[0] == 1)))

    save_function(both, file, [TensorDescriptor((acl.Dim("n", max=2), 4), "float32")], context=ctx)
    runner = load(file)
    one, two = ([each[0, 0] for each in runner(np.ones((n, 4), np.float32), n=n)] for n in (1, 2))
    assert one == two
    assert sorted(one) == [1, 2]


def test_a_fault_is_reported_once(load, stateful):
    runner = load(stateful)
    with pytest.raises(Refusal, match=r"INDEX_FAULT: .*out of range for an axis of length 10"):
        runner(np.int32([1, 10, 2]), count=3)
    np.testing.assert_array_equal(runner(np.int32([1, 9, 2]))[0], layer.expected([1, 9, 2], 12))


def test_it_works_in_the_hosts_queue_and_buffers_and_a_fault_waits(ctx, load, stateful):
    queue, ids = cl.CommandQueue(ctx.cl_ctx), np.int32([0, 0, 0, 0, 5, 6, 7, 8, 99, 1, 1, 1, 1, 1, 1, 1])
    runner = load(stateful, queue=queue)
    given = cl.Buffer(ctx.cl_ctx, cl.mem_flags.COPY_HOST_PTR, hostbuf=ids)
    made, result = cl.Buffer(ctx.cl_ctx, 0, 1024), np.empty((4, 9), np.float32)
    runner.set_sizes(count=4)
    for call, (start, place) in enumerate([(16, 0), (0, 512), (16, 32)], 11):
        runner.run((given, start), (made, place), how="Enqueue")
        cl.enqueue_copy(queue, result, made, src_offset=place)
        np.testing.assert_array_equal(result, layer.expected(ids[start // 4 :][:4], call))
    runner.call("Wait")
    runner.run((given, 32), made, how="Enqueue")
    runner.set_sizes(count=6)
    runner.run(given, made, how="Enqueue")
    with pytest.raises(Refusal, match="INDEX_FAULT"):
        runner.call("Wait")
    runner.call("Wait")


@pytest.mark.parametrize("shift", [0, 1], ids=["aligned", "unaligned"])
def test_large_arrays_of_changing_sizes(ctx, load, doubling, shift):
    runner = load(doubling, context=ctx.cl_ctx)
    for n in (70_001, 200_000, 131_072, 65_537):
        x, y = noise(n + 1)[shift:][:n], np.zeros(n + 2, np.float32)
        runner.set_sizes(n=n)
        runner.run(x, y[shift:][:n])
        np.testing.assert_array_equal(y, np.pad(2 * x, (shift, 2 - shift)))


def test_bad_arguments_are_named(ctx, fresh, load, doubling):
    runner, n = load(doubling, device=ctx.cl_dev, context=ctx.cl_ctx), 70_000
    x, y, buffer = noise(2 * n), noise(n), cl.Buffer(ctx.cl_ctx, 0, 8 * n)

    def refused(reason, call, *arguments, **keywords):
        with pytest.raises(Refusal, match=f"INVALID_ARGUMENT: .*{reason}"):
            call(*arguments, **keywords)

    refused("the Dim 'n' has no size", runner.run, x, y)
    refused("no Dim 'm'; it has 'n'", runner.set_sizes, m=5)
    refused("n is 5, but it was exported to be 65537 to 200000", runner.set_sizes, n=5)
    runner.set_sizes(n=n)
    refused("has 2 tensors, and the run is given 1", runner.run, x)
    refused("'result 0' takes 280000 bytes, and its array has 279996", runner.run, x, y[1:])
    refused("'result 0' is written, and overlaps 'x'", runner.run, x, x[n - 1 :])
    refused("overlaps", runner.run, (buffer, 4096), buffer.get_sub_region(8192, 4 * n))
    refused("multiple of 16", runner.run, (buffer, 4), y)
    refused("from the offset 280016, and its buffer has 560000", runner.run, (buffer, 4 * n + 16), y)
    refused("another context", runner.run, cl.Buffer(fresh.cl_ctx, 0, 4 * n), y)
    refused("flags", runner.run, x, cl.Buffer(ctx.cl_ctx, cl.mem_flags.READ_ONLY, 4 * n))
    refused("AclRunnerEnqueue takes buffers", runner.run, x, buffer, how="Enqueue")
    refused("another context", load, doubling, context=fresh.cl_ctx, queue=cl.CommandQueue(ctx.cl_ctx))
    runner.run(x, y)
    np.testing.assert_array_equal(y, 2 * x[:n])


def test_the_cache_spares_builds_and_a_damaged_entry_is_rebuilt(load, doubling, tmp_path):
    x = noise(70_001)

    def entries():
        np.testing.assert_array_equal(load(doubling, cache_folder=tmp_path / "a/b")(x, n=x.size)[0], 2 * x)
        return {path: path.stat().st_ino for path in acl.runtime.DiskCache(tmp_path / "a/b").files()}

    (entry,) = first = entries()
    assert entries() == first
    entry.write_bytes(entry.read_bytes()[:-9])
    assert entries() != first


def test_a_file_that_shrinks_or_changes_while_open_gives_an_error(load, stateful, file):
    file.write_bytes(data := stateful.read_bytes())
    runner, ids = load(file), np.int32([1, 2, 3])
    weight = data.index(layer.WEIGHTS.tobytes())
    for changed, reason in [
        (data[:60], "cut short"),
        (data[:weight] + b"?" + data[weight + 1 :], "checksum"),
    ]:
        file.write_bytes(changed)
        with pytest.raises(Refusal, match=f"BAD_FILE: .*{reason}"):
            runner(ids, count=3)
    file.write_bytes(data)
    np.testing.assert_array_equal(runner(ids)[0], layer.expected(ids, 11))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "BAD_FILE: .* is empty"),
        (lambda data: b"\x08\x0a" + data, "BAD_FILE: .* is not a file from 'acl export'"),
        (lambda data: data[:20], "BAD_FILE: .* is cut short"),
        (lambda data: data[:1000], "BAD_FILE: .* is cut short: it has 1000 of its"),
        (lambda data: data.replace(b"\r\n", b"\n"), "BAD_FILE: .* text mode"),
        (lambda data: data + b"\n", "BAD_FILE: .* bytes after its end"),
        (lambda data: data[:8] + b"\x63" + data[9:], "OTHER_VERSION: .* version 99"),
    ],
)
def test_a_bad_file_is_named(load, stateful, file, change, message):
    file.write_bytes(change(stateful.read_bytes()))
    with pytest.raises(Refusal, match=message):
        load(file)


def test_a_folder_or_a_missing_file_is_named(load, tmp_path):
    for path, reason in [(tmp_path, "not a regular file"), (tmp_path / "absent", "No such file")]:
        with pytest.raises(Refusal, match=f"BAD_FILE: cannot open .*{reason}"):
            load(path)


def test_a_description_of_this_device_gives_the_same_file(ctx, stateful, file, tmp_path):
    acl.export.save_device(ctx, tmp_path / "here.json")
    layer.export(ctx, file, tmp_path / "here.json")
    assert file.read_bytes() == stateful.read_bytes()


def test_instructions_that_the_processor_lacks_are_refused(ctx, load, file, tmp_path):
    if ctx.device.platform != POCL or ctx.device.vnni_width == 16 or sys.platform != "linux":
        pytest.skip("needs PoCL on a CPU without AVX-512's VNNI")
    facts = vars(ctx.device) | {"extensions": [], "vector_width": 16, "vnni_width": 16}
    codes, description = TensorDescriptor((256, 256), "int8"), describe(tmp_path / "cpu.json", facts)
    save_function(ops.matmul_integer, file, [codes, codes], context=ctx, device_file=description)
    with pytest.raises(Refusal, match=r"OTHER_DEVICE: .*lacks the instructions avx512_vnni"):
        load(file)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_model_at_every_size(ctx, load, file, precision):
    text = """net (float[n, 500] x) => (float[n, 40] y, float[n, n] z)
    { h = Gemm<transB=1>(x, w, b) y = Softmax(h) t = Transpose(x) z = MatMul(x, t) }"""
    model = model_of(text, w=noise((40, 500)), b=noise(40))
    new_session = partial(acl.onnx.Session, model, context=ctx, precision=precision)
    summary = save_model(new_session(), file, {"x": (acl.Dim("n", min=0, max=70), 500)})
    assert (summary.inputs, summary.outputs, summary.dims) == (("x",), ("y", "z"), {"n": (0, 70, 1)})
    assert summary.recipes >= 5
    assert summary.weights <= 4 * (40 * 500 + 40) + 4096 * 1024 * bool(ctx.device.sm_version)
    runner = load(file)
    for n in np.random.default_rng(0).permutation(71).tolist():
        x = noise((n, 500))
        assert_same_bits(runner(x, n=n), new_session().run(None, {"x": x}))
    if precision == "f16":
        with pytest.raises(Refusal, match=r"RANGE_FAULT: .*65,504"):
            runner(np.full((3, 500), 6e4, np.float32), n=3)


@pytest.mark.slow
def test_two_dims_with_a_step(ctx, load, file):
    text = "net (float[1, 3, h, w] x) => (float[1, 8, a, b] y) { y = Conv<strides=[2, 2]>(x, k) }"
    session = acl.onnx.Session(model_of(text, k=noise((8, 3, 3, 3))), context=ctx)
    shapes = {"x": (1, 3, acl.Dim("h", min=17, max=64), acl.Dim("w", min=10, max=70))}
    assert save_model(session, file, shapes, steps={"w": 16}).dims == {"h": (17, 64, 1), "w": (16, 64, 16)}
    runner, operator = load(file), session.compile({"x": (*shapes["x"][:3], 16 * acl.Dim("w", max=4))})
    for h, w in [(17, 16), (64, 64), (33, 48)]:
        x = noise((1, 3, h, w))
        (pack := ctx.create_tensor_pack()).add(ctx.tensor(x), 0)
        pack.add(y := ctx.create_tensor(operator.output_descriptors_for(pack)[1]), 1)
        operator.run(None, pack)
        assert_same_bits(runner(x, h=h, w=w), [y.numpy()])
    with pytest.raises(Refusal, match="w is 20, but it was exported to be 16 to 64, in steps of 16"):
        runner.set_sizes(w=20)


@pytest.mark.slow
def test_formulas_are_worked_out_as_in_python(ctx, load, file):
    def sizes(n):
        return (
            (n - 40) // 7,
            (n - 40) % (n // 4),
            1 << n % 9,
            greater(n, 30) - lesser(n, 50),
            (n - 40).bit_length(),
        )

    listed = acl.fuse(lambda x: ops.concat([x[:1] + each for each in sizes(x.shape[0])]))
    save_function(listed, file, [TensorDescriptor((acl.Dim("n", min=17, max=64),), "int64")], context=ctx)
    runner = load(file)
    for n in range(17, 65):
        assert tuple(runner(np.zeros(n, np.int64), n=n)[0]) == sizes(n)


@pytest.mark.slow
def test_random_graphs_with_some_tensors_stored(ctx, load, file):
    for seed in range(int(os.environ.get("ACL_TEST_GRAPHS", "8"))):
        graph = Graph(seed)
        function, arrays = acl.fuse(partial(graph.function, ops)), list(graph.arrays.values())
        given = {at: x.copy() for at, x in enumerate(arrays) if graph.rng.random() < 0.5}
        tensors = [ctx.tensor(x) if at in given else placed(ctx, x, graph.rng) for at, x in enumerate(arrays)]
        tensors = [acl.constant(x) if at not in given and seed % 2 else x for at, x in enumerate(tensors)]
        arguments = [x.descriptor if at in given else x for at, x in enumerate(tensors)]
        save_function(function, file, arguments, context=ctx)
        assert_same_bits(load(file)(*given.values()), [each.numpy() for each in function(*tensors)])


@pytest.mark.slow
def test_sizes_that_the_model_refuses_are_left_out(ctx, load, file):
    halves = acl.fuse(lambda x: x.reshape(2, -1) * 2)
    with pytest.warns(acl.AclWarning, match="will not run at n=5, nor at 1 other"):
        save_function(halves, file, [TensorDescriptor((acl.Dim("n", min=5, max=8),), "float32")], context=ctx)
    runner, x = load(file), noise(8)
    np.testing.assert_array_equal(runner(x, n=8)[0], 2 * x.reshape(2, 4))
    with pytest.raises(Refusal, match="cannot run with n=7"):
        runner(x, n=7)


@pytest.mark.slow
def test_quantised_captured_and_reversed_tensors_and_a_cache_of_the_hosts(ctx, load, file):
    weights, flipped = acl.quantize(ctx.tensor(noise((96, 64))), "q4_0"), ctx.tensor(noise(99))[::-1][2:98]

    @acl.fuse
    def step(x, *, state):
        cache, position = state
        cache[position] = (x @ weights.T * flipped)[0]
        return ops.sum(cache, axis=0)

    arrays = noise((1, 64)), noise((5, 96)), np.array(3, np.int32)
    x, *state = tensors = [*map(ctx.tensor, arrays)]
    save_function(step, file, [x.descriptor], {"state": [each.descriptor for each in state]}, context=ctx)
    runner, expected = load(file), step(x, state=state).numpy()
    assert [(x.name, x.role) for x in runner.tensors()][:3] == [(b"x", 0), (b"state[0]", 2), (b"state[1]", 0)]
    assert_same_bits([*runner(*arrays), arrays[1]], [expected, tensors[1].numpy()])


@pytest.mark.slow
def test_a_sketch_with_strides_and_work_on_constants(ctx, load, file):
    workload = acl.GpuWorkloadContext(ctx)
    sketch, pitched = acl.GpuWorkloadSketch(workload), TensorDescriptor((6, 10), "float32", (64, 4))
    x, y = workload.create_tensor_info(pitched), workload.create_tensor_info(pitched)
    w = workload.create_tensor_info(TensorDescriptor((10, 10), "float32"), constant=True)
    sketch.output(x @ (w @ w.T), y)
    with pytest.raises(acl.InvalidArgumentError, match="is constant, so must be among the tensors"):
        save_sketch(sketch, file)
    save_sketch(sketch, file, {w: ctx.tensor(weights := noise((10, 10)))})
    given, made = noise((6, 16)), np.full((6, 16), 7, np.float32)
    load(file).run(given[:, :10], made[:, :10])
    np.testing.assert_allclose(made[:, :10], given[:, :10] @ (weights.astype(float) @ weights.T), atol=1e-4)
    assert (made[:, 10:] == 7).all()


@pytest.mark.slow
def test_chains_run_after_their_trial(ctx, load, file, tmp_path):
    weights = acl.constant(ctx.tensor(noise((64, 64)) / 8))

    @acl.fuse
    def deep(x):
        for _ in range(30):
            x = ops.softmax(x @ weights) * 64
        return x

    x = ctx.tensor(noise((1, 64)))
    save_function(deep, file, [x.descriptor], context=ctx)
    if b"void chain(" not in file.read_bytes():
        pytest.skip("this device has no chains")
    runner = load(file, cache_folder=tmp_path)
    assert any(path.read_bytes().endswith(b"passed") for path in tmp_path.glob("programs/*"))
    for _ in range(3):
        assert_same_bits(runner(x.numpy()), [deep(x).numpy()])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "feature"), [("mali", b"read_image"), ("adreno", b"read_image"), ("intel", b"sub_group")]
)
def test_the_kernels_of_boards_with_their_images_and_trials(ctx, load, file, target, feature):
    if ctx.device.platform != "rusticl":
        pytest.skip("only Rusticl stands in for those GPUs")
    trees = next(each for each in acl.heuristics.built_in_files() if each.stem == target)
    board = acl.create_context(kernel_config_file=trees, ip_target=target)
    x, w, codes = noise((128, 256)), noise((256, 256)), acl.quantize(board.tensor(noise((64, 256))), "q4_0")
    both, weights = acl.fuse(lambda x, w: (x @ w, x @ codes.T)), acl.constant(board.tensor(w))
    save_function(both, file, [TensorDescriptor(x.shape, x.dtype), weights])
    assert feature in file.read_bytes()
    results = load(file, cache_folder="")(x)
    assert_same_bits(results, [each.numpy() for each in both(board.tensor(x), weights)])
    for result, right in zip(results, (w, codes.dequantize().numpy().T), strict=True):
        np.testing.assert_allclose(result, x.astype(float) @ right, atol=2e-4)


@pytest.mark.slow
def test_all_of_this_on_a_second_driver(on_rusticl):
    on_rusticl("-m", "pytest", __file__, "-k", "not second_driver and not every_size and not chains")
