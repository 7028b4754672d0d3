"""Branches, loops, op_load_once and raw code."""

import numpy as np
from writer.support import run

from acl import DataType
from acl.writer import KernelWriter


def start():
    w = KernelWriter()
    return w, w.declare_tensor_argument("x", "int32", 1), w.op_get_global_id()


def test_one_branch_of_a_chain_runs(ctx):
    w, x, i = start()
    value = w.declare_tile("value", "int32", value=i)
    with w.op_if(i == 9):
        w.op_return()
    with w.op_if(value < 2):
        value += 3
    with w.op_else_if(value < 5):
        with w.op_if(value == 3):
            value *= 10
        with w.op_else():
            value *= 100
    with w.op_else():
        value -= 10
    w.op_store(x, value, i)
    assert run(ctx, w, 10, np.full(10, 77, np.int32))[0].tolist() == [3, 4, 200, 30, 400, -5, -4, -3, -2, 77]


def test_loops_follow_range(ctx):
    w, x, i = start()
    total, stop = w.declare_tile("total", "int32"), w.declare_tile("stop", "int32", value=i)
    with w.op_for_loop(0, stop, 2) as j:
        stop += 1
        with w.op_for_loop(j, -3, -2) as k:
            total += (k - 1) // 2 + j
    w.op_store(x, total, i)
    expected = [sum((k - 1) // 2 + j for j in range(0, i, 2) for k in range(j, -3, -2)) for i in range(9)]
    assert run(ctx, w, 9, np.zeros(9, np.int32))[0].tolist() == expected


def test_loops_end_at_the_edges_of_their_types(ctx):
    cases = [
        ("uint8", 0, 255, 2),
        ("int8", 127, -128, -100),
        ("int32", 0, 2**31 - 1, 2**30),
        ("int32", -(2**31), 2**31 - 1, 2**31),
        ("uint32", 3, 0, -1),
        ("uint32", 5, 0, -3),
        ("int32", 5, 5, 2),
        ("int64", -(2**63), 2**63 - 1, 2**62 + 1),
    ]
    w = KernelWriter()
    out = w.declare_tensor_argument("out", "int64", 2)
    for row, (dtype, first, stop, step) in enumerate(cases):
        count = w.declare_tile("count", "int64")
        with w.op_for_loop(w.declare_constant_tile(first, dtype), stop, step) as i:
            count += 1
            w.op_store(out, count, 0, row)
            w.op_store(out, w.op_cast(i, "int64"), 1, row)
            with w.op_if(count > 999):
                w.op_return()
    ranges = [range(*case[1:]) for case in cases]
    (result,) = run(ctx, w, 1, np.zeros((len(cases), 2), np.int64))
    assert result.tolist() == [[len(each), each[-1] if each else 0] for each in ranges]


def test_a_whole_tile_is_assigned_and_a_negative_tag_subtracted(ctx):
    w, x, _ = start()
    tile = w.declare_tile("tile", "int32", width=2)
    tile[...] = 5
    w.op_write_raw_code("{{t}} = {{t}}-{{v}};", {"t": tile[..., 1], "v": -2})
    w.op_store(x, tile, 0)
    assert run(ctx, w, 1, np.zeros(2, np.int32))[0].tolist() == [5, 7]


def test_load_once_reads_once():
    w, x, i = start()
    first = w.op_load_once(x, i)
    with w.op_if(i > 0):
        assert w.op_load_once(x, i) is first
    assert w.op_load_once(x, i) is first
    assert w.emit_kernel("once").source.count("= load_int32(") == 1
    assert w.op_load_once(x, i, width=2) is not first
    assert w.op_load_once(x, i, fill=1) is not first


def test_load_once_is_never_stale(ctx):
    w, x, _ = start()
    at = w.declare_tile("at", "int32")
    w.op_store(x, w.op_load_once(x, 0) + 1, 0)
    w.op_store(x, w.op_load_once(x, 0) * 2, 0)
    before = w.op_load_once(x, at)
    at += 1
    total = w.declare_tile("total", "int32", value=before + w.op_load_once(x, at))
    with w.op_for_loop(0, 2):
        total += w.op_load_once(x, at)
        at += 1
    with w.op_if(total < 0):
        w.op_load_once(x, 3)
    total += w.op_load_once(x, 3)
    w.op_write_raw_code("{{x}}[3] = 50000;", {"x": x}, writes=[x])
    w.op_store(x, total + w.op_load_once(x, 3), 4)
    result = run(ctx, w, 1, np.array([1, 10, 100, 1000, 0], np.int32))[0]
    assert result.tolist() == [4, 10, 100, 50000, 4 + 10 + 10 + 100 + 1000 + 50000]


def test_load_once_reads_again_after_a_write_through_an_earlier_pointer(ctx):
    w, x, _ = start()
    w.op_write_raw_code("global int *first = {{x}};", {"x": x})
    before = w.op_load_once(x, 0)
    w.op_write_raw_code("*first = 20;", writes=[x])
    w.op_store(x, before + w.op_load_once(x, 0), 1)
    assert run(ctx, w, 1, np.array([1, 0], np.int32))[0].tolist() == [20, 21]


def test_raw_code_and_awkward_text(ctx):
    w, x, i = start()
    bits = w.declare_tile("kernel", "int32")
    w.op_comment("ends with \\")
    w.op_write_raw_code(
        "const {{T}} ones = popcount({{i}});\n{{bits}} = ones * {{scale}};",
        {"T": DataType.INT32, "i": i, "bits": bits, "scale": 3},
    )
    w.op_comment("two lines\nreturn; ??/")
    w.op_store(x, bits, i)
    assert run(ctx, w, 8, np.zeros(8, np.int32))[0].tolist() == [3 * i.bit_count() for i in range(8)]


def test_print(ctx, capfd):
    w, _, i = start()
    w.op_print('100% "é"', i - 4, w.declare_constant_tile([[1.5, 2], [3, 4]], "float32"))
    run(ctx, w, 1, np.zeros(1, np.int32))
    ctx.default_queue.finish()
    assert capfd.readouterr().out == '100% "é" [-4] [1.5, 2] [3, 4]\n'
