"""Tries kernels that lean on extensions or undocumented behaviour before they get a user's data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from acl.codegen import Operand
from acl.compiler import CHAIN_TRIAL
from acl.core import (
    EXTRAS,
    Array,
    DataType,
    DeviceError,
    DeviceInfo,
    Launch,
    Layout,
    Recipe,
    TensorDescriptor,
    UnsupportedConfigError,
    logger,
    product_type,
    with_fast_math,
    without,
)
from acl.graph import ProductShape
from acl.kernels import PACKED, chain_of, chain_state, copy, generate, lower, make_config
from acl.runtime import _transfer
from acl.runtime._engine import Engine
from acl.runtime._runner import RecipeRunner

_PASSED = b"passed"
_USERS = {  # for each extra, a family that uses it, and the flags that it needs for that
    "image-1d": ("reshaped-only-rhs", "export_cl_image"),
    "image-2d": ("reshaped-only-rhs", "export_cl_image"),
    "sub-groups": ("sub-group",),
    "half": ("reshaped-only-rhs",),
    "dot": ("reshaped-only-rhs",),
}


class _Trial(NamedTuple):
    """`tensors` has the inputs, and then "out", which must equal what `expected` makes of those."""

    recipe: Recipe
    tensors: Mapping[str, TensorDescriptor]
    expected: Callable[..., Array]


def trial_launches(engine: Engine, family: str, dtype: DataType) -> tuple[Launch, ...]:
    """Those that `judge` will have to build."""
    recipe = _trial(engine.info, family, dtype).recipe
    return () if engine.compiler._cache.load(_key(engine, recipe)) == _PASSED else recipe.launches


def judge(engine: Engine, family: str, dtype: DataType) -> str | None:
    """Why the family or extra failed, if it did. A pass is remembered on disk, for this source and driver."""
    trial = _trial(engine.info, family, dtype)
    if engine.compiler._cache.load(key := _key(engine, trial.recipe)) == _PASSED:
        return None
    try:
        failure = None if _is_right(engine, trial) else "a wrong answer"
    except (DeviceError, UnsupportedConfigError) as error:
        failure = str(error)
    if failure is None:
        engine.compiler._cache.store(key, _PASSED)
        return None
    logger.warning("the %s kernels failed their trial, so are not used: %s", family, failure)
    return f"its trial on this driver ended in {failure}"


def trial_rounds(
    device: DeviceInfo, family: str, dtype: DataType
) -> tuple[Recipe, list[str], list[list[Array]]]:
    """A trial as data: its recipe, the names of its tensors, and their contents after each right run."""
    trial = _trial(device, family, dtype)
    return trial.recipe, list(trial.tensors), list(_rounds(trial))


def _trial(device: DeviceInfo, family: str, dtype: DataType) -> _Trial:
    if (family, dtype) == CHAIN_TRIAL:
        return _chain_trial(device, dtype)
    a, b = TensorDescriptor((264, 200), dtype), TensorDescriptor((200, 328), dtype)
    out = TensorDescriptor((264, 328), product_type(dtype))
    problem = lower(ProductShape.between(a, b), {"a": Layout(a), "b": Layout(b), "out": Layout(out)})
    if family not in EXTRAS:
        recipe = generate(problem, make_config(family, ()), device).run
        return _Trial(recipe, {"a": a, "b": b, "out": out}, _product)
    device = reduce(without, (each for each in EXTRAS if each != family), with_fast_math(device, True))
    user, *flags = ("cpu-integer",) if device.is_cpu and family == "dot" else _USERS[family]
    config = make_config(user, ((flag, 1) for flag in flags))
    made = generate(replace(problem, constant_rhs=True), config, device)
    recipe = Recipe(made.prepare.launches + made.run.launches, made.prepare.scratch + made.run.scratch)
    packed = TensorDescriptor(made.packed_bytes, "uint8")
    return _Trial(recipe, {"a": a, "b": b, PACKED["b"]: packed, "out": out}, _product)


def _product(a: Array, b: Array, *_: Array) -> Array:
    return np.asarray(np.einsum("ik,kj", a, b))  # unlike matmul, starts no threads of BLAS


def _chain_trial(device: DeviceInfo, dtype: DataType) -> _Trial:
    """A transposition and its undoing, in work-groups of two sizes. Each reads what many others wrote."""
    square, state = TensorDescriptor((512, 512), dtype), chain_state(device)
    a, out = (Operand.of(name, Layout(square)) for name in ("a", "out"))
    turned = Operand("turned", dtype, a.strides[::-1])
    stages = (
        copy(square.shape, a, turned, replace(device, max_work_group_size=32)),
        copy(square.shape, turned, out, device),
    )
    launches = *state.launches, chain_of([[each] for each in stages], (), device)
    return _Trial(
        Recipe(launches, state=(*state.state, ("turned", square.nbytes))),
        {"a": square, "out": square},
        np.copy,
    )


def _key(engine: Engine, recipe: Recipe) -> bytes:
    return engine.compiler._key("trial", *(launch.source for launch in recipe.launches))


def _rounds(trial: _Trial) -> Iterator[list[Array]]:
    """The inputs and then the right result. Two, because the second run starts from what the first left."""
    random = np.random.default_rng(0)
    for _ in range(2):
        # Every sum is an integer below 256, which both 16-bit types hold exactly. With signs it is also odd,
        # since the runner compares bits, and 0 has two forms.
        choices = ((0 if each.dtype is DataType.UINT8 else -1, 1) for each in trial.tensors.values())
        values = [
            random.choice(np.array(x, np.float32), y.shape)
            for x, y in zip(choices, trial.tensors.values(), strict=True)
        ]
        values[0][:, 0] = 0
        values[-1] = trial.expected(*values[:-1])
        yield [
            x.astype(each.dtype.numpy, "C") for x, each in zip(values, trial.tensors.values(), strict=True)
        ]


def _is_right(engine: Engine, trial: _Trial) -> bool:
    bodies = [*map(engine.body, trial.tensors.values())]
    runner = RecipeRunner(engine, [*trial.tensors][:-1], ["out"], lambda layouts, device: trial.recipe)
    for *inputs, expected in _rounds(trial):
        for body, each in zip(bodies, [*inputs, np.ones_like(expected)], strict=True):
            _transfer.write(engine, body, each)
        runner.run(engine.stream, bodies)
        if not np.array_equal(_transfer.read(engine, bodies[-1]), expected):
            return False
    return True
