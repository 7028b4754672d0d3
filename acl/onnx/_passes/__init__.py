"""Rewrites that hold for every shape. They run once, when a model is loaded."""

from acl.onnx._graph import ModelGraph
from acl.onnx._passes._attention import recognise_attention
from acl.onnx._passes._batch_norm import fold_batch_norm
from acl.onnx._passes._constants import fold_constants
from acl.onnx._passes._gelu import recognise_gelu
from acl.onnx._passes._integers import recognise_dynamic_products, run_on_integers
from acl.onnx._passes._layer_norm import recognise_layer_norm
from acl.onnx._passes._layout import lay_out_weights
from acl.onnx._passes._nibbles import widen_nibbles
from acl.onnx._passes._projections import merge_projections
from acl.onnx._passes._tables import tabulate
from acl.onnx._passes._weights import keep_weights_quantized

__all__ = [
    "fold_batch_norm",
    "fold_constants",
    "keep_weights_quantized",
    "lay_out_weights",
    "merge_projections",
    "optimise",
    "recognise_attention",
    "recognise_dynamic_products",
    "recognise_gelu",
    "recognise_layer_norm",
    "run_on_integers",
    "tabulate",
    "widen_nibbles",
]


def optimise(graph: ModelGraph) -> None:
    """For a supported graph whose constants are folded."""
    for rewrite in (
        run_on_integers,
        recognise_dynamic_products,
        keep_weights_quantized,
        fold_batch_norm,
        recognise_gelu,
        recognise_layer_norm,
        recognise_attention,
        tabulate,
        merge_projections,
        lay_out_weights,
    ):
        rewrite(graph)
        graph.prune()
