"""Extremely randomised regression trees, which guess a time from the times of similar cases.

Their disagreement says how little is known. All trees grow together, a level at a time, so that the
work is a few array operations for each level.
"""

import numpy as np

from acl.core import Array

_TREES = 12
_TRIES = 8
_MOST_SAMPLES = 6000  # for each tree
_LEAST_TO_SPLIT = 3
_MAX_DEPTH = 22


class Forest:
    def __init__(self, features: Array, targets: Array, random: np.random.Generator) -> None:
        taken = min(len(targets), max(4, round(0.85 * len(targets))), _MOST_SAMPLES)
        samples = np.concatenate([random.permutation(len(targets))[:taken] for _ in range(_TREES)])
        nodes = np.repeat(np.arange(_TREES), taken)
        # For each level: its nodes' means, features, thresholds, and first children (-1 for a leaf).
        self._levels: list[tuple[Array, Array, Array, Array]] = []
        while samples.size:
            counts, sums = np.bincount(nodes), np.bincount(nodes, targets[samples])
            gains, feature, threshold = _best_of_random_splits(features, targets, samples, nodes, random)
            splits = (gains > 1e-9) & (counts >= _LEAST_TO_SPLIT) & (len(self._levels) < _MAX_DEPTH)
            child = np.where(splits, 2 * np.cumsum(splits) - 2, -1)
            self._levels.append((sums / counts, feature, threshold, child))
            samples, nodes = samples[splits[nodes]], nodes[splits[nodes]]
            nodes = child[nodes] + (features[samples, feature[nodes]] > threshold[nodes])
            order = np.argsort(nodes, kind="stable")
            samples, nodes = samples[order], nodes[order]

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of the trees' answers."""
        answers = np.empty((_TREES, len(features)))
        flat, width = features.ravel(), features.shape[1]
        for tree, answer in enumerate(answers):
            rows, nodes = np.arange(len(features)), np.full(len(features), tree)
            for mean, feature, threshold, child in self._levels:
                children = child[nodes]
                if (done := children < 0).any():
                    answer[rows[done]] = mean[nodes[done]]
                    rows, nodes, children = rows[~done], nodes[~done], children[~done]
                nodes = children + (flat[rows * width + feature[nodes]] > threshold[nodes])
        return answers.mean(axis=0), answers.std(axis=0)


def _best_of_random_splits(
    features: Array, targets: Array, samples: Array, nodes: Array, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each try parts two of a node's samples, by a feature in which they differ. `nodes` is sorted."""
    counts, values = np.bincount(nodes), targets[samples]
    starts, each = np.cumsum(counts) - counts, np.arange(len(counts))
    centred = values - (np.add.reduceat(values, starts) / counts)[nodes]
    flat, places = features.ravel(), samples * features.shape[1]
    best_gain, best_feature = np.zeros(len(counts)), np.zeros(len(counts), int)
    best_threshold = np.zeros(len(counts), np.float32)
    for _ in range(_TRIES):
        one, other = (features[samples[starts + random.integers(counts)]] for _ in range(2))
        feature = (random.random(one.shape, np.float32) * (one != other)).argmax(axis=1)
        one, other = one[each, feature], other[each, feature]
        threshold = one + (other - one) * random.random(len(counts), np.float32)
        above = flat[places + feature[nodes]] > threshold[nodes]
        count, total = np.add.reduceat(above, starts, dtype=int), np.add.reduceat(centred * above, starts)
        gain = np.square(total) * counts / np.maximum(count * (counts - count), 1)
        better = (gain > best_gain) & (count > 0) & (count < counts)
        best_gain[better], best_feature[better] = gain[better], feature[better]
        best_threshold[better] = threshold[better]
    return best_gain, best_feature, best_threshold
