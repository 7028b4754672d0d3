"""Picks the next token on the device, so that the next step need not wait for the host."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

import acl
from acl import ops
from acl.llm._network import Tensor

# A search cuts its interval into so many steps, so many times. That is as fine as float32 holds a logit.
_STEPS, _ROUNDS = 16, 6
_DEPTH = 32.0  # a token that is so far below the best is never drawn


class Sampling(NamedTuple):
    """None is a rule that is off. On the device each is a tensor, so other values need no new plan."""

    temperature: Any
    top_k: Any
    top_p: Any
    min_p: Any
    penalty: Any
    seed: Any


def checked(
    temperature: float, top_k: int, top_p: float, min_p: float, penalty: float, seed: int | None
) -> Sampling:
    for name, value, kind, low, high in (
        ("temperature", temperature, Real, 0, 1e6),
        ("top_k", top_k, Integral, 0, math.inf),
        ("top_p", top_p, Real, 0, 1),
        ("min_p", min_p, Real, 0, 1),
        ("repetition_penalty", penalty, Real, 1e-6, 1e6),
        ("seed", 0 if seed is None else seed, Integral, 0, math.inf),
    ):
        if not isinstance(value, kind) or not low <= value <= high:
            wanted = (
                f"a whole number from {low} up" if kind is Integral else f"a number from {low:g} to {high:g}"
            )
            raise acl.InvalidArgumentError(f"{name} is {value!r}; expected {wanted}")
    penalised = None if penalty == 1 else np.float32(penalty)
    if np.float32(temperature) < 1e-30 or top_p == 0:
        return Sampling(None, None, None, None, penalised, None)
    return Sampling(
        np.float32(temperature),
        np.float32(top_k) if 0 < top_k < 1 << 24 else None,
        np.float32(top_p) if top_p < 1 else None,
        np.float32(math.log(min_p)) if min_p else None,
        penalised,
        np.random.SeedSequence(seed).generate_state(1)[0],
    )


class Sampler:
    """For one sequence, whose `ids` so far are what the penalty applies to."""

    def __init__(self, context: Any, rules: Sampling, ids: Sequence[int], vocabulary: int) -> None:
        self._rules = Sampling(*(None if each is None else context.tensor(each) for each in rules))
        self._all = context.tensor(np.arange(vocabulary, dtype=np.int32))
        self._steps = context.tensor(np.arange(_STEPS, dtype=np.float32)[:, None])
        self._seen = None if rules.penalty is None else context.tensor(np.isin(np.arange(vocabulary), ids))

    def pick(self, logits: Tensor, position: Tensor) -> Tensor:
        """The id, or the size of the vocabulary if the best logit is not a finite number."""
        return _pick(logits, position, self._all, self._steps, self._seen, self._rules)


@acl.fuse
def _pick(
    logits: Tensor, position: Tensor, ids: Tensor, steps: Tensor, seen: Tensor, rules: Sampling
) -> Tensor:
    z = logits[0]
    if rules.penalty is not None:
        z = ops.where(seen, ops.where(z > 0, z / rules.penalty, z * rules.penalty), z)
    if rules.temperature is not None:
        z = (z - z.max()) / rules.temperature
        if rules.top_k is not None:
            z = _without(z < _least_kept(z, 1.0, rules.top_k, steps), z)
        if rules.top_p is not None:
            weights = ops.exp(z)
            z = _without(z < _least_kept(z, weights, rules.top_p * weights.sum(), steps), z)
        if rules.min_p is not None:
            z = _without(z < rules.min_p, z)
        # With Gumbel's noise added, each is the greatest just as often as it should be drawn.
        z = z - ops.log(-ops.log(_uniform(ids, position, rules.seed)))
    token = ops.where(ops.equal(z - z.max(), 0), ids, ids.shape[0]).min(keepdims=True)
    if seen is not None:
        seen[...] = seen | ops.equal(ids, token)
    return token


def _without(dropped: Tensor, z: Tensor) -> Tensor:
    return ops.where(dropped, -math.inf, z)


def _least_kept(z: Tensor, weights: Any, wanted: Tensor, steps: Tensor) -> Tensor:
    """The highest level such that the z from there up weigh `wanted` together. No z is above 0.

    This takes the place of a sort. Each round weighs several levels at once, and narrows the interval.
    """
    low, step = -_DEPTH, 2 * _DEPTH / _STEPS
    for _ in range(_ROUNDS):
        levels = low + step * steps
        is_enough = ops.where(z >= levels, weights, 0.0).sum(1, keepdims=True) >= wanted
        low, step = ops.where(is_enough, levels, -_DEPTH).max(), step / _STEPS
    return ops.minimum(low, 0.0)


def _uniform(ids: Tensor, position: Tensor, seed: Tensor) -> Tensor:
    """A number between 0 and 1 for each id, which depends only on the arguments."""
    bits = _hashed(_hashed(ids.astype("uint32")) ^ _hashed(_hashed(position.astype("uint32")) + seed))
    return ((bits // (1 << 9)).astype("float32") + 0.5) * 2.0**-23


def _hashed(x: Tensor) -> Tensor:
    """The finalizer of MurmurHash3."""
    x = (x ^ (x // (1 << 16))) * 0x85EBCA6B
    x = (x ^ (x // (1 << 13))) * 0xC2B2AE35
    return x ^ (x // (1 << 16))
