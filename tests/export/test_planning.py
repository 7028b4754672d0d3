"""What the exporter decides and refuses, which needs no runner."""

import itertools
import json
import struct

import numpy as np
import pytest
from export.support import H100, MALI, describe

import acl
from acl import Dim, TensorDescriptor
from acl.core import (
    Assumptions,
    Ranged,
    Signature,
    current,
    greater,
    is_multiple,
    lesser,
    power_of_two,
    present,
    symbol_of,
    typical,
)
from acl.export import read_device, save_function
from acl.export._coverage import Coverage
from acl.export._encoding import Formulas, checksum

A, B = Dim("a", max=90), Dim("b", min=3, max=40)


def covered(dims, ask):
    """The recipes of a compiler that asks these questions. Each is the answers, with its assumptions."""

    def plan(sizes):
        with Assumptions(sizes).opened() as known:
            return ask(), known

    samples = Signature({"x": TensorDescriptor(dims, "uint8")}).samples()
    return Coverage({symbol_of(each): 1 for each in dims}, plan, plan).recipes(samples)


@pytest.mark.parametrize("at_once", [1 << 18, 50])
@pytest.mark.parametrize(
    "ask",
    [
        lambda: typical(A * B),
        lambda: (A * B > 777, A % 7 == 3),
        lambda: A == B or (A // B == 2 and power_of_two(A) < lesser(3 * B, 70)),
        lambda: A % B and A // (A % B) > 30,
    ],
)
def test_some_recipe_serves_every_size(ask, at_once, monkeypatch):
    monkeypatch.setattr("acl.export._coverage._POINTS_AT_ONCE", at_once)
    recipes = Ranged(1000)
    for _, known in covered((A, B), ask):
        recipes.put(None, known, known)
    for a, b in itertools.product(range(1, 91), range(3, 41)):
        assert recipes.get(None, ((symbol_of(A), a), (symbol_of(B), b))), (a, b)


def aligned_if_large(n):
    if present(n) >= 300:
        current().require_multiple(n, 8)
    return is_multiple(n, 8), present(n) > 555


@pytest.mark.parametrize(
    "ask",
    [
        lambda n: (typical(n) > 97, present(n) > 98, present(n) > 611),
        lambda n: 400 < present(n) < 480,
        lambda n: (n % 3 == 1, present(n) // 200),
        aligned_if_large,
    ],
)
def test_each_size_of_one_dim_gets_the_kernels_that_it_would_get_alone(ask):
    n, one, recipes, asked = Dim("n", min=0, max=1000), Dim("one", min=4, max=4), Ranged(1000), []
    for answer, known in covered((one, n), lambda: asked.append(0) or ask(n)):
        recipes.put(None, known, answer)
    assert len(asked) < 260
    for size in range(1001):
        with Assumptions(sizes := ((symbol_of(one), 4), (symbol_of(n), size))).opened():
            alone = ask(n)
        assert recipes.get(None, sizes) == alone, size


def test_a_vast_range_is_covered_by_its_bounds():
    n = Dim("n", max=1 << 40)
    assert len(covered((n,), lambda: (typical(n), n > 123_456_789))) == 22


def test_a_recipe_for_each_size_is_refused(monkeypatch):
    monkeypatch.setattr("acl.export._coverage.MOST_RECIPES", 20)
    with pytest.raises(acl.UnsupportedConfigError, match="more than 20 recipes"):
        covered((A, B), lambda: int(A) + int(B))


def test_formulas_agree_with_dims():
    sizes = [(A - 50) // B, (A - 50) % B, 1 << A % 9, greater(A, B) * A - 7, (A - 50).bit_length()]
    formulas, points = Formulas({symbol_of(A): 1, symbol_of(B): 1}), [np.arange(1, 39) * 2, np.arange(3, 41)]
    places = [*map(formulas.of, sizes)]
    for at, point in enumerate(zip(*(each.tolist() for each in points), strict=True)):
        known = Assumptions(tuple(zip(map(symbol_of, (A, B)), point, strict=True)))
        assert [formulas.values(points)[place][0][at] for place in places] == [*map(known.value, sizes)]


@pytest.mark.parametrize("size", [0, 3, 4, 1_200_001])
def test_the_checksum_is_as_the_page_says(size):
    data = np.random.default_rng(0).bytes(size)
    sums = [0, *itertools.accumulate(np.frombuffer(data + bytes(-size % 4), "<u4").tolist())]
    assert checksum(data) == struct.pack("<QQ", sums[-1] % 2**64, sum(sums) % 2**64)


def test_a_family_that_failed_its_trial_on_the_board_is_not_used(ctx, file, tmp_path):
    product, square = acl.fuse(lambda a, b: a @ b), TensorDescriptor((2048, 2048), "float16")
    for failed in ([], [{"family": "hopper", "type": "float16", "reason": "a wrong answer"}]):
        description = describe(tmp_path / "h100.json", H100, failed_trials=failed)
        save_function(product, file, [square, square], context=ctx, device_file=description)
        assert (b"wgmma" in file.read_bytes()) == (not failed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_description_is_read_as_people_save_it(ctx, tmp_path, encoding):
    acl.export.save_device(ctx, path := tmp_path / "board.json")
    data = json.loads(path.read_text())
    data["device"]["from_a_later_release"] = 1
    path.write_text(json.dumps(data, indent=1), encoding, newline="\r\n")
    assert read_device(path).info == ctx.device


@pytest.mark.parametrize(
    ("facts", "more", "reason"),
    [
        (MALI, {"version": 2}, "it has version 2, and this acl reads version 1"),
        (MALI, {"format": "x"}, 'it lacks "format"'),
        (MALI, {"failed_trials": [3]}, "each of failed_trials"),
        ({"name": "x"}, {}, "it lacks compute_units"),
        (MALI | {"compute_units": 0}, {}, "compute_units is 0, but must be a whole number from 1 to"),
        (MALI | {"compute_units": 1 << 40}, {}, "compute_units is 1099511627776, but must be .* to 65536"),
        (MALI | {"local_memory": 32}, {}, "local_memory is 32, but must be a whole number from 1024 to"),
        (MALI | {"is_cpu": "no"}, {}, "must be true or false"),
        (MALI | {"extensions": [1]}, {}, "must be a list of texts"),
        (MALI | {"sub_group_language": "CL2.0 -Dx=y"}, {}, "sub_group_language"),
    ],
)
def test_a_bad_description_is_named(tmp_path, facts, more, reason):
    with pytest.raises(
        acl.InvalidArgumentError, match=f"board.json is no description of a device: .*{reason}"
    ):
        read_device(describe(tmp_path / "board.json", facts, **more))


def test_what_a_file_cannot_do_is_refused_and_nothing_is_lost(ctx, file):
    vector, state = TensorDescriptor((8,), "float32"), ctx.tensor(np.zeros(8, np.float32))

    def counts_afresh(x):
        total = ctx.tensor(np.zeros(8, np.float32))
        total += x
        return total

    def overlaps(x, a, b):
        a += x + b

    first_half = state[:4]

    def overlaps_at_other_sizes(x):
        if x.shape[0] == 1:
            return x + first_half
        state[...] += x[0]
        return x

    two = [TensorDescriptor((Dim("n", max=most),), "float32") for most in (4, 5)]
    file.write_text("earlier")
    for function, arguments, reason in [
        (counts_afresh, [vector], "needs Python at each call"),
        (overlaps, [vector, state, state[::-1]], "is written, and shares memory"),
        (overlaps_at_other_sizes, [TensorDescriptor((Dim("n", max=2),), "float32")], "and shares memory"),
        (lambda x: x, [TensorDescriptor((8,), "float32", (-4,))], "negative stride"),
        (lambda x: x, [acl.QuantizedDescriptor((32, 32), "q4_0")], "must be a tensor that the file stores"),
        (lambda x, y: (x, y), two, "one name"),
        (lambda x: x @ x.reshape(2, 4), [vector], "cannot multiply"),
    ]:
        with pytest.raises(acl.InvalidArgumentError, match=reason):
            save_function(acl.fuse(function), file, arguments, context=ctx)
    assert [each.read_text() for each in file.parent.iterdir()] == ["earlier"]
