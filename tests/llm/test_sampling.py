"""The sampler's draws, against the chances that NumPy gives by sorting."""

import numpy as np
import pytest

from acl.llm._sampling import Sampler, checked

SIZE, DRAWS = 288, 600
LOGITS = np.random.default_rng(0).standard_normal(SIZE).astype(np.float32) * 2
OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1, "min_p": 0, "penalty": 1, "seed": 0}
ALL = {"temperature": 1.5, "top_k": 20, "top_p": 0.8, "min_p": 0.01}


def draws(ctx, count, logits=LOGITS, seen=(), **rules):
    sampler, row = Sampler(ctx, checked(**OFF | rules), seen, SIZE), ctx.tensor(logits[None])
    picked = [sampler.pick(row, ctx.tensor([at], "int32")) for at in range(count)]
    return [int(each.numpy()[0]) for each in picked]


def chances(temperature=1.0, top_k=0, top_p=1, min_p=0):
    order = np.argsort(-LOGITS)[: top_k or SIZE]
    p = np.exp((LOGITS[order] - LOGITS.max()) / np.float64(temperature))
    p *= (np.cumsum(p) - p < top_p * p.sum()) & (p >= min_p)
    return np.bincount(order, p / p.sum(), SIZE)


@pytest.mark.parametrize(
    "rules",
    [
        ALL,
        ALL | {"top_k": 3, "top_p": 0.999},
        ALL | {"top_k": 1000, "min_p": 0.4},
        *(
            pytest.param(x, marks=pytest.mark.slow)
            for x in ({}, {"top_k": 1}, {"top_p": 0.3}, {"min_p": 0.2})
        ),
    ],
    ids=str,
)
def test_tokens_are_drawn_as_often_as_they_should_be(ctx, rules):
    counts, expected = np.bincount(draws(ctx, DRAWS, **rules), minlength=SIZE), DRAWS * chances(**rules)
    assert not counts[expected == 0].any()
    assert counts[expected > 10].all()
    assert np.all(abs(counts - expected) <= 4 * np.sqrt(expected) + 2)


def test_a_seed_fixes_the_draws(ctx):
    first, again, other, *unseeded = (draws(ctx, 30, **ALL, seed=x) for x in (7, 7, 8, None, None))
    assert first == again != other
    assert unseeded[0] != unseeded[1]


def test_greedy_takes_the_first_of_equals(ctx):
    assert draws(ctx, 1, np.where(np.isin(np.arange(SIZE), (9, 200)), 30, LOGITS), temperature=0) == [9]


@pytest.mark.parametrize("shift", [0, -20])
def test_the_penalty_meets_the_prompt_and_what_was_drawn(ctx, shift):
    logits, expected = LOGITS + np.float32(shift), [int(LOGITS.argmax())]
    for _ in range(6):
        penalised = np.where(logits > 0, logits / 2, logits * 2)
        expected.append(int(np.where(np.isin(np.arange(SIZE), expected), penalised, logits).argmax()))
    assert draws(ctx, 6, logits, expected[:1], temperature=0, penalty=2) == expected[1:]
