"""What the writer emits and what it refuses. No device is needed."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

import acl
from acl.writer import KernelWriter, TensorSampler, expand

PROGRAM = """
from acl.writer import KernelWriter
w = KernelWriter()
*inputs, out = (w.declare_tensor_argument(name, "float16", 2) for name in "abcdefg")
i = w.op_get_global_id()
w.op_store(out, sum(w.op_load_once(each, 0, i, width=8) for each in inputs), 0, i)
print(w.emit_kernel("total").source)
"""


def test_the_source_is_the_same_in_every_process():
    first, second = (
        subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert b"kernel void acl_total(" in first
    assert first == second


def test_a_tensor_has_one_name_and_only_what_is_used_is_a_parameter():
    w = KernelWriter()
    x = w.declare_tensor_argument("lhs", "int32", 2, id=6)
    assert w.declare_tensor_argument("other", "int32", 2, id=6) is x
    assert w.declare_tensor_argument("lhs", "int32", 2) is x
    out, shaped, _ = (w.declare_tensor_argument(name, "int32", 1) for name in ("out", "shaped", "unused"))
    w.op_store(out, w.op_load(x, sampler=TensorSampler(x="none", y="none")) + shaped.shape[0])
    kernel = w.emit_kernel("k")
    assert kernel.outputs == (out,)
    assert [(each.declaration, each.tensor, each.component) for each in kernel.arguments] == [
        ("global int *out_t1", 1, "buffer"),
        ("const long out_t1_offset", 1, "offset"),
        ("const int out_t1_dim0", 1, "dim0"),
        ("const int shaped_t2_dim0", 2, "dim0"),
        ("global const int *lhs_t6", 6, "buffer"),
        ("const long lhs_t6_offset", 6, "offset"),
        ("const int work_items", None, "work_items"),
    ]


def test_names_never_collide():
    w = KernelWriter()
    for _ in range(3):
        with w.op_for_loop(0, 2, name="x"):
            w.declare_tile("x", "int32", 2)
        w.declare_tile("x", "int32")
    names = re.findall(r"int (G\w+) =", w.emit_kernel("k").source)
    assert len(set(names)) == len(names) == 12


def test_templates():
    tags = {"in": "src_t2", "T": acl.DataType.FLOAT16, "n": 4, "scale": 0.5, "again": "{{n}}", "unused": ""}
    template = "{{T}}{{n}} x = {{in}}_stride_y * {{scale}}; {{again}}"
    assert expand(template, tags) == "float4 x = src_t2_stride_y * 0.5f; {{n}}\n"


def ended_block(k):
    with k.w.op_if(k.i > 0):
        inner = k.i + 1
    k.w.op_store(k.x, k.f, inner)


def else_after_a_store(k):
    with k.w.op_if(k.i > 0):
        pass
    k.w.op_store(k.x, k.f)
    k.w.op_else()


def emit_inside_a_block(k):
    with k.w.op_for_loop(0, 1):
        k.w.emit_kernel("k")


REFUSALS = {
    "must be a letter": lambda k: k.w.declare_tile("x; y", "int32"),
    "single underscores": lambda k: k.w.emit_kernel("a__b"),
    "declared again": lambda k: k.w.declare_tensor_argument("x", "int8", 1),
    "ndim is 99": lambda k: k.w.declare_tensor_argument("y", "int8", 99),
    "cannot be 1 x 5": lambda k: k.w.declare_tile("t", "int32", 1, 5),
    "cannot be 1000000000 x 1": lambda k: k.w.op_load(k.x, height=10**9),
    "float32 and int32 differ": lambda k: k.f + k.i,
    "2 x 4 and 1 x 2 do not broadcast": lambda k: k.block + k.block[0, :2],
    "does not broadcast to 1 x 1": lambda k: k.w.op_assign(k.block[0, 0], k.block),
    "0.5 is not a value of int32": lambda k: k.i * 0.5,
    "not str": lambda k: k.f + "1",
    "expected a tile or a number, not list": lambda k: k.w.declare_constant_tile([[1, 2], [3]], "int8"),
    "exp does not take int32": lambda k: k.w.op_unary("exp", k.i),
    "expected one of add": lambda k: k.w.op_binary("plus", k.i, 1),
    "/ is for floats": lambda k: k.i / 2,
    "divided by 0": lambda k: k.i % 0,
    "cannot be changed": lambda k: k.w.op_assign(k.i, 1),
    "cannot take the row 2": lambda k: k.block[2],
    "use op_if": lambda k: bool(k.i > 0),
    "use op_for_loop": lambda k: range(k.i),
    "must be a 1 x 1 bool": lambda k: k.w.op_if(k.block > 0),
    "step cannot be 0": lambda k: k.w.op_for_loop(0, 4, 0),
    "block that has ended": ended_block,
    "straight after an op_if": else_after_a_store,
    "inside an op_if or op_for_loop": emit_inside_a_block,
    "without `with`": lambda k: (k.w.op_if(k.i > 0), k.w.emit_kernel("k")),
    r"int32\) belongs to another": lambda k: KernelWriter().op_unary("abs", k.i),
    r"float32\) belongs to another": lambda k: KernelWriter().op_load(k.x),
    "x must be one integer": lambda k: k.w.op_load(k.x, k.f),
    "cannot put int32": lambda k: k.w.op_store(k.x, k.i),
    "no axis for the coordinate y": lambda k: k.w.op_store(k.x, k.block),
    "only for loads": lambda k: k.w.op_store(k.x, k.f, sampler=TensorSampler(x="clamp_to_nearest")),
    "a mode for x": lambda k: TensorSampler(y="overlapping_min"),
    "uses {{b}}, but the tags are a": lambda k: expand("{{a}} {{b}}", {"a": 1}),
    "uses {{ a }}": lambda k: k.w.op_write_raw_code("{{ a }}", {"a": 1}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    w = KernelWriter()
    x, block = w.declare_tensor_argument("x", "float32", 1), w.declare_tile("block", "float32", 2, 4)
    with pytest.raises(acl.AclError, match=message):
        REFUSALS[message](SimpleNamespace(w=w, x=x, block=block, f=w.op_load(x), i=w.op_get_global_id()))
