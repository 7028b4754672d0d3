"""Tries a family that leans on undocumented driver behaviour before it is trusted with a user's data."""

import numpy as np

from acl.core import (
    DataType,
    DeviceError,
    Launch,
    Layout,
    Recipe,
    TensorDescriptor,
    UnsupportedConfigError,
    logger,
)
from acl.graph import ProductShape
from acl.kernels import generate, lower, make_config
from acl.runtime import _transfer
from acl.runtime._engine import Engine
from acl.runtime._runner import RecipeRunner

_SHAPES = (264, 200), (200, 328), (264, 328)
_PASSED = b"passed"


def trial_launches(engine: Engine, family: str, dtype: DataType) -> tuple[Launch, ...]:
    """Those that `judge` will have to build."""
    recipe = _recipe(engine, family, dtype)
    return () if engine.compiler._cache.load(_key(engine, recipe)) == _PASSED else recipe.launches


def judge(engine: Engine, family: str, dtype: DataType) -> str | None:
    """Why the family failed, if it did. A pass is remembered on disk, for this source and driver."""
    recipe = _recipe(engine, family, dtype)
    if engine.compiler._cache.load(key := _key(engine, recipe)) == _PASSED:
        return None
    try:
        failure = None if _is_right(engine, recipe, dtype) else "a wrong answer"
    except (DeviceError, UnsupportedConfigError) as error:
        failure = str(error)
    if failure is None:
        engine.compiler._cache.store(key, _PASSED)
        return None
    logger.warning("the %s kernels failed their trial, so are not used: %s", family, failure)
    return f"its trial on this driver ended in {failure}"


def _recipe(engine: Engine, family: str, dtype: DataType) -> Recipe:
    a, b, out = (TensorDescriptor(shape, dtype) for shape in _SHAPES)
    problem = lower(ProductShape.of(a, b), {"a": Layout(a), "b": Layout(b), "out": Layout(out)})
    return generate(problem, make_config(family, ()), engine.info).run


def _key(engine: Engine, recipe: Recipe) -> bytes:
    return engine.compiler._key("trial", *(launch.source for launch in recipe.launches))


def _is_right(engine: Engine, recipe: Recipe, dtype: DataType) -> bool:
    bodies = [engine.body(TensorDescriptor(shape, dtype)) for shape in _SHAPES]
    # Every sum is an integer below 256, which both 16-bit types hold exactly.
    left, right, junk = (np.random.default_rng(i).integers(-1, 2, shape) for i, shape in enumerate(_SHAPES))
    for body, values in zip(bodies, (left, right, junk), strict=True):
        _transfer.write(engine, body, values.astype(np.float32))
    RecipeRunner(engine, ["a", "b"], ["out"], lambda layouts, device: recipe).run(engine.stream, bodies)
    return np.array_equal(_transfer.read(engine, bodies[2]).astype(np.float32), left @ right)
