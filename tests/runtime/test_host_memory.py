"""Mapping tensors, and importing host memory."""

import sys
import weakref

import numpy as np
import pytest
from runtime.support import NATIVE, SQUARE, aligned, assert_equal, cpu_context, held_up, square, square_gemm

import acl
from acl.runtime._sharing import Sharing


def test_a_map_shows_finished_work_and_its_changes_reach_the_device(each):
    a, op = each.tensor(square()), square_gemm(each)
    with held_up(each.default_queue), (out := op(a, a)).map() as view:
        assert type(view) is np.ndarray
        assert_equal(view, square() @ square())
        view[...] = square(1)
    assert_equal(op(out, a), square(1) @ square())


def test_maps_nest_and_views_map_with_their_strides(each):
    t, x = each.tensor(square()), square()
    whole = t.map()
    with t[::-2, 1].map() as column:
        column[...] = x[::-2, 1] = 7
    whole[0] = x[0] = 8
    t.unmap()
    t.unmap()
    assert_equal(t.copy(), x)


def test_a_run_on_mapped_tensors_reads_and_writes_the_views(each):
    a, out = each.create_tensor(SQUARE), each.create_tensor(SQUARE)
    with a.map() as source, out.map() as result:
        source[...] = square()
        square_gemm(each)(a, a, out=out)
        assert_equal(result, square() @ square())


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_maps_in_any_order_agree_with_numpy(each, seed):
    rng, x = np.random.default_rng(seed), np.arange(8 * 64, dtype=np.float32).reshape(8, 64)
    t, mapped = each.tensor(x), []
    negate = acl.Activation(each, t[0].descriptor, "linear", -1)

    def part(extent):
        return slice(*sorted(rng.integers(0, extent + 1, 2)), rng.integers(1, 3))

    for step in range(150):
        key, action = (part(8), part(64)), rng.integers(6)
        if action < 2 and len(mapped) < 4:
            mapped.append((key, view := t[key], view.map()))
        elif action < 3 and mapped:
            mapped.pop(rng.integers(len(mapped)))[1].unmap()
        elif action == 3 and mapped:
            key, _, array = mapped[rng.integers(len(mapped))]
            array[...] = x[key] = step
        elif action == 4:
            negate(t[step % 8], out=t[step % 8])
            x[step % 8] *= -1
        else:
            t[step % 8, 5:40] = x[step % 8, 5:40] = -step
            assert_equal(t[3:6], x[3:6])
        for key, _, array in mapped:
            assert_equal(array, x[key])
    for _, view, _ in mapped:
        view.close()
    assert_equal(t, x)


def test_closing_a_mapped_tensor_writes_it_back(each):
    t = each.tensor(square())
    other = t[...]
    t.map()[...] = 3
    t.close()
    assert_equal(other.copy(), np.full((8, 8), 3))


def test_a_view_kept_after_unmap_and_close_never_dangles(create_discrete):
    for create in (acl.create_context, create_discrete):
        with create() as ctx:
            with ctx.tensor(square()) as t, t.map() as view:
                pass
            others = [ctx.tensor(square(1)) for _ in range(4)]
            assert_equal(view, square())
            view[...] = 9
            assert_equal(others.pop(), square(1))
            others.clear()
        assert (view == 9).all()


@pytest.mark.parametrize("past", [0, 4, 16])
def test_imports_are_shared_both_ways_and_nothing_around_them_is_written(each, past):
    (x, _), (y, memory) = aligned(square(), past), aligned(square(), past)
    a, out, op = each.import_array(x), each.import_array(y), square_gemm(each)
    for seed in (1, 2):
        x[...] = square(seed)
        op(a, a, out=out)
        each.default_queue.finish()
        assert_equal(y, x @ x)
    y.view(np.uint8)[...] = 0xA5
    assert (memory == 0xA5).all()


def test_dlpack_gives_an_import_itself_where_a_cpu_has_to_copy_it(monkeypatch):
    monkeypatch.setattr("acl.runtime._engine.probe", lambda compiler, stream: Sharing(128))
    x, _ = aligned(square(), 4)
    with cpu_context() as ctx, ctx.import_array(x) as t:
        view = np.from_dlpack(t)
        assert_equal(view, square())
        assert np.shares_memory(view, x)


def test_a_run_that_fails_leaves_imports_and_maps_to_the_host(each, monkeypatch):
    def interrupt(binding):
        raise KeyboardInterrupt

    (x, _), out, op = aligned(square()), each.tensor(square(2)), square_gemm(each)
    a = each.import_array(x)
    with out.map() as view:
        with monkeypatch.context() as patch:
            patch.setattr("acl.runtime._plan.Binding.launch", interrupt)
            with pytest.raises(KeyboardInterrupt):
                op(a, a, out=out)
        each.default_queue.finish()
        assert_equal(view, square(2))
        x[...] = square(1)
        op(a, a, out=out)
        assert_equal(view, x @ x)


def test_a_strided_import_leaves_its_gaps(each):
    y, a = np.full((8, 12), 5, np.float32), each.tensor(square())
    square_gemm(each)(a, a, out=each.import_array(y[:, 4:]))
    each.default_queue.finish()
    assert_equal(y, np.hstack([np.full((8, 4), 5), square() @ square()]))


def test_an_import_holds_its_owner_only_while_it_lives(each, no_collector):
    x = square()
    before, alive = sys.getrefcount(x), weakref.ref(x)
    with each.import_array(x) as t:
        acl.gemm(t, t, config=NATIVE)
    assert sys.getrefcount(x) == before
    t = each.import_array(x)
    del x
    assert_equal(t, square())
    t.close()
    assert alive() is None


def test_closing_an_import_waits_for_the_work_on_it(each):
    y, a, op = np.zeros((8, 8), np.float32), each.tensor(square()), square_gemm(each)
    with held_up(each.default_queue):
        op(a, a, out=each.import_array(y))
        assert_equal(y, square() @ square())


def test_read_only_memory_is_read_and_never_written(each):
    t = each.import_array(np.frombuffer(square().tobytes(), np.float32).reshape(8, 8))
    op, a = square_gemm(each), each.tensor(square())
    assert_equal(op(t, t), square() @ square())
    with t.map() as view:
        assert not view.flags.writeable
    for write in (lambda: op(a, a, out=t), lambda: op(t, t, out=t), lambda: t.__setitem__(0, 1)):
        with pytest.raises(acl.InvalidArgumentError, match="read-only"):
            write()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (aligned(square(), 1)[0], "aligned to 4 bytes"),
        (square().astype(">f4"), "byte-swapped"),
        (np.zeros(3), "float64"),
        (np.zeros(3, "i1,f4")["f1"], "multiples of 4"),
        (np.zeros(3, object), "Python objects"),
        ([1, 2], "makes a copy"),
    ],
)
def test_what_cannot_be_shared_is_refused(ctx, source, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        ctx.import_array(source)


@pytest.mark.parametrize(
    "form", [lambda x: x, memoryview, lambda x: x.ctypes.data, lambda x: np.intp(x.ctypes.data)]
)
def test_import_memory_moves_a_tensor_in_its_packs_too(each, form):
    x, a, out = square(3), each.create_tensor(SQUARE, allocate=False), each.create_tensor(SQUARE)
    with a, each.create_tensor_pack() as pack:
        pack.add_many([a, a, out], [0, 1, 30])
        a.import_memory(form(x))
        square_gemm(each).run(None, pack)
        assert_equal(out, x @ x)


def test_import_memory_refuses_what_does_not_fit(ctx):
    t = ctx.create_tensor(SQUARE)
    for memory, message in (
        (bytearray(255), "needs 256"),
        (square().T, "order"),
        (0, "address"),
        (True, "address"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            t.import_memory(memory)
    with t.map(), pytest.raises(acl.InvalidStateError, match="unmap it"):
        t.import_memory(square())
