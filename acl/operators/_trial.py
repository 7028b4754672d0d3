"""Tries a family that leans on undocumented driver behaviour before it is trusted with a user's data."""

import numpy as np

from acl.core import DataType, DeviceError, Layout, Recipe, TensorDescriptor, UnsupportedConfigError, logger
from acl.graph import ProductShape
from acl.kernels import FAMILIES, GemmConfig, generate, lower
from acl.runtime import Engine, Runner, transfer

_M, _N, _K = 264, 328, 200
_PASSED = b"passed"


class Trials:
    """Verdicts by family and type. A pass is remembered on disk, under the kernel's source and the driver."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._verdicts: dict[tuple[str, DataType], str | None] = {}

    def objection(self, config: GemmConfig, dtype: DataType) -> str | None:
        if not FAMILIES[config.family].needs_trial:
            return None
        if (config.family, dtype) not in self._verdicts:
            self._verdicts[config.family, dtype] = self._judge(type(config)(), dtype)
        return self._verdicts[config.family, dtype]

    def _judge(self, config: GemmConfig, dtype: DataType) -> str | None:
        engine = self._engine
        a, b, out = (TensorDescriptor(shape, dtype) for shape in ((_M, _K), (_K, _N), (_M, _N)))
        problem = lower(ProductShape.of(a, b), {"a": Layout(a), "b": Layout(b), "out": Layout(out)})
        recipe = generate(problem, config, engine.info).run
        key = engine.compiler._key("trial", *(launch.source for launch in recipe.launches))
        if engine.compiler._cache.load(key) == _PASSED:
            return None
        try:
            failure = None if self._is_right(recipe, a, b, out) else "a wrong answer"
        except (DeviceError, UnsupportedConfigError) as error:
            failure = str(error)
        if failure is None:
            engine.compiler._cache.store(key, _PASSED)
            return None
        logger.warning("the %s kernels failed their trial, so are not used: %s", config.family, failure)
        return f"its trial on this driver ended in {failure}"

    def _is_right(self, recipe: Recipe, *descriptors: TensorDescriptor) -> bool:
        engine = self._engine
        bodies = [engine.body(descriptor) for descriptor in descriptors]
        # Every sum is an integer below 256, which both 16-bit types hold exactly.
        left, right, junk = (
            np.random.default_rng(i).integers(-1, 2, d.shape) for i, d in enumerate(descriptors)
        )
        for body, values in zip(bodies, (left, right, junk), strict=True):
            transfer.write(engine, body, values.astype(np.float32))
        Runner(engine, ["a", "b"], ["out"], lambda layouts, device: recipe).run(engine.stream, bodies)
        return np.array_equal(transfer.read(engine, bodies[2]).astype(np.float32), left @ right)
