"""Folds a batch normalisation into the weight and bias of the convolution before it."""

from dataclasses import replace

import numpy as np

from acl.onnx._allowance import affords, counted
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._passes._patterns import Match, Matcher, Op


def fold_batch_norm(graph: ModelGraph) -> None:
    matcher, used, constants = Matcher(graph), graph.use_counts(), graph.constants

    def build(norm: ModelNode, match: Match) -> ModelNode | None:
        conv = matcher.producers[match["conv"]]
        vectors = (*norm.inputs[1:], *conv.inputs[2:])
        weight = constants.get(conv.inputs[1])
        if used[match["conv"]] > 1 or weight is None or weight.dtype != np.float32:
            return None
        if any(name not in constants or constants[name].shape != weight.shape[:1] for name in vectors):
            return None
        if not affords(weight.nbytes + 64 * len(weight)):
            return None
        scale, shift, mean, variance, *bias = (constants[name].astype(np.float64) for name in vectors)
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
            folded = (
                weight * factor.astype(np.float32).reshape(-1, *[1] * (weight.ndim - 1)),
                ((sum(bias) - mean) * factor + shift).astype(np.float32),
            )
        if not all(np.isfinite(each).all() for each in folded):  # infinite terms would sum to NaN
            return None
        names = [graph.add_constant(counted(each)) for each in folded]
        return replace(conv, inputs=(conv.inputs[0], *names), outputs=norm.outputs[:1])

    matcher.rewrite(Op("BatchNormalization", Op("Conv", name="conv")), build)
