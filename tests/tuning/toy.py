"""A kernel family for f32 that compiles at once, with configs that go wrong in each way."""

import struct
from dataclasses import dataclass

from acl.core._recipe import Launch, Pointer
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._kind import GEMM

SLOW, RIGHT, WRONG, PARTIAL, ROUNDED, HANGS, CRASHES, UNBUILDABLE = range(8)

_SUM = "for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];"
_BODIES = {
    # One work item takes 10 ms or so: more than a crowded CPU's time slice, however many cores there are.
    SLOW: f"for (volatile float wait = get_global_id(0) ? 0 : 3e6f; wait > 0; wait -= 1) {{}} {_SUM}",
    RIGHT: _SUM,
    WRONG: "sum = a[row * k];",
    PARTIAL: f"if (row == 7 && column == 5) return; {_SUM}",
    ROUNDED: f"{_SUM} sum = as_float(as_uint(sum) & 0xFFFFE000u);",
    HANGS: "for (volatile int always = 1; always;) {}",
    CRASHES: "*(volatile global float *)(size_t)k = 0;",
    UNBUILDABLE: "no such thing;",
}
_SOURCE = """
kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void toy(global const float *a, global const float *b, global float *out, int n, int k)
{
    const int row = get_global_id(0) / n, column = get_global_id(0) %% n;
    float sum = 0;
    %s
    out[row * n + column] = sum;
}
"""


def make_family(name, behaviours):
    @dataclass(frozen=True)
    class Config(GemmConfig):
        family = name
        behaviour: int = RIGHT
        copy: int = 0

    class Toy(GemmFamily):
        config_type = Config
        suits = "cpu"

        def objections(self, config, dtype, device):
            if dtype != "float32":
                yield "it multiplies f32"

        def search_space(self, device):
            return (Config(*each) for each in behaviours)

        def tile(self, config, device):
            return 1, 1

        def build(self, builder, config):
            p = builder.problem
            arguments = (
                *(Pointer(x.buffer) for x in (p.a, p.b, p.out)),
                *(struct.pack("i", x) for x in (p.n, p.k)),
            )
            builder.launches.append(
                Launch("toy", _SOURCE % _BODIES[config.behaviour], p.m * p.n, 1, arguments)
            )

    return Toy()


TOYS = {
    "toy": make_family("toy", [(SLOW,), (RIGHT,)]),
    "faulty": make_family("faulty", [(each,) for each in _BODIES]),
    "stuck": make_family("stuck", [(HANGS,)]),
    "endless": make_family("endless", [(RIGHT, copy) for copy in range(3000)]),
}


def install(setitem=dict.__setitem__):
    """Add the toys, make the slow one the built-in choice, and leave one toy to a search of all families."""
    import mlgo
    from acl.heuristics import _selection

    for name, family in (GEMM.families | TOYS).items():
        setitem(GEMM.families, name, family)
        setitem(vars(family), "suits", "cpu" if name == "toy" else "gpu")

    def built_in(target):
        leaf = mlgo.Leaf(0, mlgo.Choice("toy", (("behaviour", SLOW),)))
        return mlgo.Heuristics([mlgo.Tree("gemm-config", target, "f32", [leaf])])

    setitem(vars(_selection), "built_in", built_in)
