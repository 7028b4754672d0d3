"""Seeded random files: round trips, upstream's syntax, and damaged input."""

import random
import re

import numpy as np
import pytest
from mlgo_format.samples import ONLY_RHS, VERSION_1, VERSION_2, edit

import mlgo

LIST_LENGTHS = {"gemm-config-native": 3, ONLY_RHS: 7, "gemm-config-reshaped": 9}
GEMM_TYPES = ["native", "reshaped", "reshaped-only-rhs"]
FEATURES = ["m", "n", "k", "b", "r_mn", "r_mk", "r_nk", "r_mnk", "workload"]
OPERATORS = ["<", "<=", "==", ">=", ">"]

# Upstream's tokens and grammar, stated apart from the reader. Numbers stand as INT and FLOAT.
UPSTREAM_TOKEN = re.compile(r"[\[\]]|[0-9]*\.[0-9]*|[0-9]+|[^\s,][^,\n\[\]]*", re.ASCII)
TEXT = r"(?!INT,|FLOAT,)[^,\[\]]+"
ENTRY = (
    rf"INT,{TEXT},INT,(f32|f16|qasymm8),best-(performance|memory-usage),(static|dynamic),"
    rf"(gemm-type|{'|'.join(LIST_LENGTHS)}),\[,({TEXT},)*\],"
)
NODE = "|".join(
    [
        f"b,INT,var,({'|'.join(FEATURES)}),({'|'.join(OPERATORS)}),num,FLOAT,INT,INT,",
        f"l,INT,gemm-type,({'|'.join(GEMM_TYPES)}),",
        *(rf"l,INT,{kind},\[,(INT,){{{length}}}\]," for kind, length in LIST_LENGTHS.items()),
    ]
)
UPSTREAM_FILE = re.compile(
    r"<header>,gemm-version,\[,INT,INT,INT,\],ip-type,(gpu|cpu),</header>,"
    f"<heuristics-table>,({ENTRY})*</heuristics-table>,(<heuristic,INT,>,({NODE})+</heuristic>,)*"
)


def has_upstream_syntax(text):
    def shape(token):
        if token[0] in ".0123456789":
            return "FLOAT" if "." in token else "INT"
        return token.strip(" \t\r\v\f")

    return bool(UPSTREAM_FILE.fullmatch("".join(f"{shape(t)}," for t in UPSTREAM_TOKEN.findall(text))))


def random_name(rng):
    return rng.choice("gG#<-é") + "".join(rng.choices("g7. #>=\r", k=rng.randrange(4))) + rng.choice("x7#")


def random_threshold(rng):
    any_float32 = np.uint32(rng.randrange(0x7F800000)).view(np.float32)
    return rng.choice([any_float32, rng.randrange(5000), rng.random() * 100, -0.0])


def random_value(rng, kind):
    if kind == "gemm-type":
        return rng.choice(GEMM_TYPES)
    if kind == "gemm-config":
        names = rng.sample(["a", "B", "true", "block_m"], rng.randrange(4))
        return mlgo.Choice(rng.choice(["l", "2d", "x-1"]), [(name, rng.randrange(2**31)) for name in names])
    return [rng.choice([0, 1, 8, 2**31 - 1]) for _ in range(LIST_LENGTHS[kind])]


def random_tree(rng, version):
    kind = rng.choice(["gemm-type", *LIST_LENGTHS] + ["gemm-config"] * (version - 1))
    dtype = rng.choice(["f32", "f16", "qasymm8"] + ["bf16"] * (version - 1))
    features = FEATURES + ["trans_a", "trans_b", "align", "const_rhs", "conv"] * (version - 1)
    free_ids = rng.sample(range(1, 2**31), 2 * rng.randrange(8))
    nodes, open_ids = [], [0]
    while free_ids:
        children = free_ids.pop(), free_ids.pop()
        condition = rng.choice(features), rng.choice(OPERATORS), random_threshold(rng)
        nodes.append(mlgo.Branch(open_ids.pop(rng.randrange(len(open_ids))), *condition, *children))
        open_ids += children
    nodes += [mlgo.Leaf(node_id, random_value(rng, kind)) for node_id in open_ids]
    variables = [random_name(rng) for _ in range(rng.randrange(3))]
    return mlgo.Tree(kind, random_name(rng), dtype, nodes, cores=rng.randrange(200), variables=variables)


def random_heuristics(seed, version):
    rng = random.Random(seed)
    trees = (random_tree(rng, version) for _ in range(rng.randrange(5)))
    return mlgo.Heuristics({(tree.kind, tree.target, tree.dtype): tree for tree in trees}.values())


def damaged(rng, data):
    pieces = [*re.findall(rb"[\w.<>/=-]+|.", data, re.DOTALL), b"#", b"\0", b"\xff", b"\r", b"9" * 30, b"e9"]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 0, 1, 1, 3, 30])
        data = data[:start] + rng.choice([b"", rng.choice(pieces), rng.randbytes(1)]) + data[end:]
    return data


@pytest.mark.parametrize("version", [1, 2])
def test_round_trip(version):
    for seed in range(150):
        heuristics = random_heuristics(seed, version)
        assert mlgo.loads(mlgo.dumps(heuristics).encode()) == heuristics, seed


def test_version_1_is_written_in_upstream_syntax():
    for seed in range(200):
        heuristics = random_heuristics(seed, version=1 + seed % 2)
        assert has_upstream_syntax(mlgo.dumps(heuristics)) == (heuristics.version == 1), seed


@pytest.mark.parametrize(
    ("old", "new"),
    [("150.5", "150"), ("150.5", "1.5e2"), ("150.5", "-1.0"), ("f32", "F32"), ("<header>", "# x\n<header>")],
)
def test_additions_are_not_written_back(old, new):
    text = edit(old, new)
    assert not has_upstream_syntax(text)
    if not new.startswith("-"):
        assert has_upstream_syntax(mlgo.dumps(mlgo.loads(text)))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (150, "150.0"),
        (0.1, "0.1"),
        (-0.0, "0.0"),
        (2**-149, f"0.{'0' * 44}1"),
        (np.finfo(np.float32).max, f"{2**128 - 2**104}.0"),
    ],
)
def test_threshold_text(value, text):
    assert str(mlgo.Branch(0, "m", "<", value, 1, 2)) == f"m < {text}"
    assert np.float32(text) == np.float32(value)


@pytest.mark.parametrize(
    "data", [VERSION_1.encode(), VERSION_2.encode(), VERSION_2.encode("utf-16")], ids=["v1", "v2", "utf-16"]
)
def test_damaged_input_loads_or_gives_a_located_error(data):
    rng = random.Random(2)
    errors = []
    for _ in range(1500):
        try:
            heuristics = mlgo.loads(damaged(rng, data))
        except mlgo.MlgoError as error:
            errors.append(error)
        else:
            assert mlgo.loads(mlgo.dumps(heuristics)) == heuristics
    assert 0 < len(errors) < 1500
    assert all(error.line >= 1 and error.column >= 1 and str(error).isprintable() for error in errors)
