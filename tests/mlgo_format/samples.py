"""Texts and small builders shared by the format's tests."""

import pytest

import mlgo

VERSION_1 = """\
<header>
gemm-version, [1,2,1]
ip-type, gpu
</header>
<heuristics-table>
7, g77, 9, f32, best-performance, static, gemm-type, [m,n,k,b]
3, g77, 9, f32, best-performance, static, gemm-config-reshaped-only-rhs, [m,n,k,b]
</heuristics-table>
<heuristic, 7>
b, 0, var, workload, <=, num, 150.5, 1, 2
l, 1, gemm-type, native
l, 2, gemm-type, reshaped-only-rhs
</heuristic>
<heuristic, 3>
l, 0, gemm-config-reshaped-only-rhs, [3,8,4,2,0,1,0]
</heuristic>
"""

VERSION_2 = """\
<header>
gemm-version, [2,0,0]
ip-type, gpu
</header>
<heuristics-table>
0, sm90, 132, bf16, best-performance, static, gemm-config, [m,n,k,b]
</heuristics-table>
<heuristic, 0>
b, 0, var, align, <, num, 16.0, 1, 2
l, 1, gemm-config, tiled []
l, 2, gemm-config, hopper [block_m=128, block_n=256, stages=4]
</heuristic>
"""

ONLY_RHS = "gemm-config-reshaped-only-rhs"


def edit(old, new, text=VERSION_1):
    assert old in text
    return text.replace(old, new)


def refusal(text):
    with pytest.raises(mlgo.MlgoError) as caught:
        mlgo.loads(text)
    return caught.value


def document(entries=(), blocks=(), version="1,2,1"):
    """A file whose first entry is on line 3."""
    header = f"<header>, gemm-version, [{version}], ip-type, gpu, </header>"
    return "\n".join([header, "<heuristics-table>", *entries, "</heuristics-table>", *blocks])


def entry(entry_id=0, target="g77", dtype="f32", kind="gemm-type", cores=1):
    return f"{entry_id}, {target}, {cores}, {dtype}, best-performance, static, {kind}, [m]"


def block(*nodes, entry_id=0):
    return "\n".join([f"<heuristic, {entry_id}>", *nodes, "</heuristic>"])


def one_tree(*nodes, kind="gemm-type", dtype="f32", version="1,2,1"):
    """A file whose block opens on line 5, with a node a line from line 6."""
    return document([entry(kind=kind, dtype=dtype)], [block(*nodes)], version)


def branch(node_id, if_true, if_false, condition="m, <, num, 8.0"):
    return f"b, {node_id}, var, {condition}, {if_true}, {if_false}"


def leaf(node_id, value="native"):
    return f"l, {node_id}, gemm-type, {value}"


def chain(depth, operator=">"):
    """Branch 2i leaves the chain when m is i. With `>` the chain runs down the true side."""
    nodes = [mlgo.Leaf(2 * depth, "reshaped")]
    for i in range(depth):
        stay, leave = 2 * i + 2, 2 * i + 1
        children = (stay, leave) if operator == ">" else (leave, stay)
        nodes += [mlgo.Branch(2 * i, "m", operator, i, *children), mlgo.Leaf(leave, "native")]
    return mlgo.Heuristics([mlgo.Tree("gemm-type", "g77", "f32", nodes)])
