"""Ctrl-C may come anywhere in a call. Whatever it cuts short, the next call gives the right answer."""

import gc
import itertools
import sys
from contextlib import suppress

import numpy as np
import pytest
from llm.tiny import assert_greedy, write_folder
from runtime.support import CountingAllocator

import acl
from acl import ops
from tests.onnx.support import assert_agrees, expected, model, noise

# Python reports and drops one that meets a finalizer.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(?s).*KeyboardInterrupt:pytest.PytestUnraisableExceptionWarning"
)


def was_interrupted(call, moment):
    """Python handles a signal as a function begins, and after a built-in returns. This counts those."""
    left = moment + 1

    def count(frame, event, argument):
        nonlocal left
        if event in ("call", "c_return") and not (left := left - 1):
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        sys.setprofile(count)
        try:
            call()
        finally:
            sys.setprofile(None)
    return left <= 0


def interrupt_everywhere(context, call, check):
    """`call` and `check` get 0 and 1 by turns, so that each finds the other's tensors and sizes bound."""
    check(0), check(1)
    gc.collect()
    for moment in itertools.count():
        if not was_interrupted(lambda: call(0), moment):
            break
        assert not context._engine.pool._lock.locked(), f"after moment {moment}, the next call would hang"
        check(moment % 2), check(1)
    assert moment > 100


@pytest.fixture(params=["as it is", "discrete"])
def context(request, create_discrete):
    """Not a shared one: an interrupted finalizer leaves its tensor counted."""
    with (create_discrete if request.param == "discrete" else acl.create_context)() as made:
        yield made


def test_operators_and_fused_functions(context):
    tables, indexes = [noise(9, 8, seed=seed) for seed in (0, 1)], [np.int32([3, 1]), np.int32([8, 0, 2])]
    doubled_rows = acl.fuse(lambda table, index: ops.gather(table, index) * 2)

    def call(which):
        return (
            doubled_rows(context.tensor(tables[which]), context.tensor(indexes[which]))[:, 1:] + 1
        ).numpy()

    def check(which):
        np.testing.assert_allclose(call(which), tables[which][indexes[which], 1:] * 2 + 1, atol=1e-6)

    interrupt_everywhere(context, call, check)


def test_pinned_memory_and_an_allocator(create_discrete):
    arrays = [noise(2000, seed=seed) for seed in (0, 1)]
    with create_discrete(allocator=CountingAllocator()) as context:

        def call(which):
            tensor = context.tensor(arrays[which])
            mapped = tensor.map().copy()
            tensor.unmap()
            return mapped, tensor.numpy_later()()

        def check(which):
            np.testing.assert_array_equal(call(which), [arrays[which]] * 2)

        interrupt_everywhere(context, call, check)


def test_a_model_with_a_loop(context):
    text = """(float[n] x) => (float[n] y) { y = Loop(two, yes, x) <body = b (int64 i, bool c, float[n] v)
        => (bool again, float[n] w) {
        w = Add(v, x) top = ReduceMax<keepdims=0>(w) again = Less(top, far) }> }"""
    source, feeds = model(text, two=2, yes=True, far=1e9), [{"x": noise(size)} for size in (5, 7)]
    session, wanted = acl.onnx.Session(source, context=context), [expected(source, each) for each in feeds]

    def call(which):
        return session.run(None, feeds[which])

    interrupt_everywhere(context, call, lambda which: assert_agrees(call(which), wanted[which]))


@pytest.mark.slow
def test_generating_text(context, tmp_path):
    folder, prompts = write_folder(tmp_path), [[5, 6, 7, 8], [5, 6, 9]]
    with acl.llm.load(folder, context=context) as loaded:

        def call(which):
            return list(loaded.generate(prompts[which], 3, stop=()))

        wanted = [call(0), call(1)]
        for prompt, tokens in zip(prompts, wanted, strict=True):
            assert_greedy(loaded, folder, prompt, tokens)

        def check(which):
            assert call(which) == wanted[which]

        interrupt_everywhere(context, call, check)
