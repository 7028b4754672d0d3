"""The writer as the library's own kernels use it. No device is needed."""

from acl import DataType
from acl.codegen._values import Operand, Sampler
from acl.codegen._writer import TemplateWriter

X, AT = Operand("x", DataType.FLOAT32, (1,)), Sampler(("i",), 4)


def test_a_load_serves_until_its_block_or_fragment_ends():
    w = TemplateWriter()
    with w.block("if (i)"):
        inner = w.load_once(X, AT)
        assert w.load_once(X, AT) is inner
    outer = w.load_once(X, AT)
    with w.block("for (;;)"):
        assert w.load_once(X, AT) is outer
    assert w.fragment().count("= load_") == 2
    w.load_once(X, AT)
    assert w.fragment().count("= load_") == 1


def test_checked_and_unchecked_calls_write_the_same_statements():
    w = TemplateWriter()
    flag = w.declare_tile("flag", "bool")
    with w.op_if(flag), w.block("for (;;)"):
        w.load_once(X, AT)
        w.op_return()
    assert w.fragment().splitlines()[2:] == [
        "if (t1) {",
        "    for (;;) {",
        "        const float4 x_tile = load_f32x4_aligned(x + x_offset + i);",
        "        return;",
        "    }",
        "}",
    ]
