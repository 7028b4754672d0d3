"""Against onnxruntime: the operators of com.microsoft, and corners of others that ONNX's tests leave out."""

import numpy as np
import pytest

from tests.onnx.support import assert_agrees, expected, model, noise

TYPES = {"float32": "float", "int32": "int32", "int64": "int64", "uint8": "uint8", "int8": "int8"}
X, ROW, OTHER = noise(2, 5, 16), noise(16), noise(16, seed=1)
KEPT = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
PROJECTION = [X, noise(16, 48) / 4, noise(48)]
CODES = [(X * 15 + 60).astype(np.uint8), (noise(16, 48) * 15).astype(np.int8), noise(48), np.float32(0.06)]
ANGLES = np.arange(12, dtype=np.float32)[:, None] * np.float32(0.7) ** np.arange(8, dtype=np.float32)
TABLES = [np.cos(ANGLES), np.sin(ANGLES)]
GROUPS = "GroupQueryAttention<num_heads=4, kv_num_heads=2"
PROMPT = [noise(2, 5, 64), noise(2, 5, 32), noise(2, 5, 32, seed=1)]
TOKEN, PAST = [x[:, :1] for x in PROMPT], [noise(2, 2, 6, 16), noise(2, 2, 6, 16, seed=1)]
LAYER = [
    noise(4, 3, 5),
    noise(2, 32, 5),
    noise(2, 32, 8) / 2,
    noise(2, 64),
    np.int32([4, 1, 3]),
    noise(2, 3, 8),
]

# The node, which of its outputs are used, and its inputs.
MICROSOFT = [
    ("SkipLayerNormalization", "y..y", [X, X[:1], ROW, OTHER, ROW]),
    ("SkipSimplifiedLayerNormalization", "y..y", [X, X[::-1], ROW, OTHER]),
    ("FastGelu", "y", [X, ROW]),
    ("BiasGelu", "y", [X, ROW]),
    ("QuickGelu", "y", [X]),
    ("FusedMatMul<alpha=0.5, transA=1, transBatchB=1>", "y", [X, noise(5, 2, 3)]),
    (
        'FusedConv<activation="LeakyRelu", activation_params=[0.2]>',
        "y",
        [X[None], noise(2, 2, 1, 1), ROW[:2], X[None]],
    ),
    ('FusedGemm<activation="Relu", transB=1>', "y", [X[0], X[1], ROW[:5]]),
    ("EmbedLayerNormalization", "yiy", [KEPT * 3, KEPT, X[0], X[1], X[0, :2], ROW, OTHER, KEPT]),
    ("Attention<num_heads=2>", "y", [*PROJECTION, np.int32([3, 5])]),
    ("Attention<num_heads=2>", "y", [*PROJECTION, np.int32([4, 5, 1, 0])]),
    ("Attention<num_heads=2, scale=0.2>", "y", [*PROJECTION, KEPT, None, noise(1, 2, 5, 5)]),
    ("Attention<num_heads=2, qkv_hidden_sizes=[8,8,32]>", "y", [*PROJECTION, KEPT[:, None].repeat(5, 1)]),
    ("Attention<num_heads=2, unidirectional=1>", "yy", [*PROJECTION, None, noise(2, 2, 2, 3, 8)]),
    ("QAttention<num_heads=2>", "y", [*CODES, np.float32(0.01), KEPT, np.uint8(60), np.int8(0)]),
    (
        "QAttention<num_heads=2, unidirectional=1>",
        "yy",
        [*CODES, np.abs(noise(48)) / 99, None, np.uint8(60), None, noise(2, 2, 2, 3, 8)],
    ),
    ("MultiHeadAttention<num_heads=2>", "y", [X[:, :3], X, X[::-1], noise(48), KEPT]),
    ("MultiHeadAttention<num_heads=2>", "y", [X, noise(2, 2, 7, 8), noise(2, 2, 7, 8, seed=1), noise(48)]),
    (
        "MultiHeadAttention<num_heads=2, unidirectional=1>",
        "yyy",
        [X, X, X, *[None] * 3, *noise(2, 2, 2, 3, 8)],
    ),
    ("RotaryEmbedding", "y", [PROMPT[0], np.array([3]), *TABLES]),
    ("RotaryEmbedding<interleaved=1>", "y", [PAST[0], np.arange(12).reshape(2, 6), *TABLES]),
    (
        f"{GROUPS}, do_rotary=1>",
        "yyy",
        [*PROMPT, None, None, np.int32([4, 4]), np.array(5, np.int32), *TABLES],
    ),
    (f"{GROUPS}, softcap=2.0>", "yyy", [*TOKEN, *PAST, np.int32([6, 6]), np.array(7, np.int32)]),
    (f"{GROUPS}, local_window_size=3>", "yyy", [*TOKEN, *PAST, np.int32([2, 4]), np.array(5, np.int32)]),
    (
        f"{GROUPS}, do_rotary=1>",
        "yyy",
        [np.concatenate(TOKEN, 2), None, None, *PAST, np.int32([6, 6]), np.array(7, np.int32), *TABLES],
    ),
]
OTHERS = [
    ("SimplifiedLayerNormalization", "y", [X, ROW]),
    (
        'LSTM<hidden_size=8, direction="bidirectional", clip=0.7, input_forget=1>',
        "yyy",
        [*LAYER, LAYER[5], noise(2, 24)],
    ),
    (
        'GRU<hidden_size=8, direction="bidirectional", activation_alpha=[0.3, 0.1], activation_beta=[0.4], '
        'activations=["HardSigmoid", "LeakyRelu", "Sigmoid", "Softsign"]>',
        "yy",
        [LAYER[0], LAYER[1][:, :24], LAYER[2][:, :24], LAYER[3][:, :48], *LAYER[4:]],
    ),
    (
        "Conv<group=2, strides=[2,1,2], dilations=[2,1,1], pads=[1,0,1,2,1,0]>",
        "y",
        [noise(2, 4, 6, 5, 4), noise(6, 2, 2, 3, 2)],
    ),
    (
        "ConvTranspose<strides=[2,1,2], pads=[1,0,1,0,1,0], group=2>",
        "y",
        [noise(2, 4, 3, 3, 4), noise(4, 3, 3, 2, 2), ROW[:6]],
    ),
    (
        "MaxPool<kernel_shape=[2,3,2], strides=[2,2,1], pads=[1,1,0,0,1,1], ceil_mode=1>",
        "yl",
        [noise(2, 2, 6, 6, 3)],
    ),
    (
        "AveragePool<kernel_shape=[3,3,2], strides=[2,2,1], pads=[1,1,0,0,1,1], ceil_mode=1>",
        "y",
        [noise(2, 2, 6, 6, 3)],
    ),
    ("DFT<inverse=1>", "y", [noise(2, 1200, 2)]),
    ("DFT<onesided=1>", "y", [noise(1, 1000, 1), np.array(1024)]),
    ("STFT", "y", [noise(2, 3000, 1), np.array(160), noise(400)]),
    (
        "RoiAlign<output_height=2, output_width=3>",
        "y",
        [noise(2, 3, 9, 9), np.float32([[0, 1, 8, 7], [3, 3, 4, 12]]), np.array([1, 0])],
    ),
    ('GridSample<mode="bicubic", padding_mode="reflection">', "y", [noise(2, 3, 4, 5), noise(2, 6, 7, 2)]),
    ('GridSample<mode="bicubic", padding_mode="border">', "y", [noise(2, 3, 4, 5), noise(2, 6, 7, 2)]),
    (
        'GridSample<mode="nearest", padding_mode="reflection", align_corners=1>',
        "y",
        [noise(2, 3, 4, 5), noise(2, 6, 7, 2)],
    ),
    ("Pad", "y", [X, np.array([0, 1, 2, 0, 0, 1]), np.array(2.5, np.float32)]),
]
CASES = [(f"com.microsoft.{node}", *rest) for node, *rest in MICROSOFT] + OTHERS
QUICK = {0, 9}


def one_node(node, outputs, arrays):
    """Each letter of `outputs` is a float, an int32 or an int64, and a dot is one that is left out."""
    feed = {f"x{place}": np.array(x) for place, x in enumerate(arrays) if x is not None}
    given = ", ".join(f"{TYPES[x.dtype.name]}{list(x.shape) or ''} {name}" for name, x in feed.items())
    kinds = {"y": "float", "i": "int32", "l": "int64"}
    wanted = ", ".join(f"{kinds[letter]}[] y{place}" for place, letter in enumerate(outputs) if letter != ".")
    reads = ", ".join("" if x is None else f"x{place}" for place, x in enumerate(arrays))
    gives = ", ".join("" if letter == "." else f"y{place}" for place, letter in enumerate(outputs))
    return model(f"({given}) => ({wanted}) {{ {gives} = {node}({reads}) }}"), feed


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(
            case, id=f"{place}-{case[0].split('<')[0]}", marks=[pytest.mark.slow] * (place not in QUICK)
        )
        for place, case in enumerate(CASES)
    ],
)
def test_it_agrees_with_onnxruntime(load, case):
    source, feed = one_node(*case)
    assert_agrees(load(source).run(None, feed), expected(source, feed), 2e-4 if "FT" in case[0] else 2e-5)


@pytest.mark.slow
def test_a_quantised_lstm_is_the_lstm_of_its_decoded_weights(load):
    scales, zeros = np.abs(noise(2, 32)) / 300, np.zeros((2, 32), np.int8)
    codes = [(x.swapaxes(1, 2) * 20).astype(np.int8) for x in LAYER[1:3]]
    decoded = [(x * scales[:, None]).swapaxes(1, 2) for x in codes]
    node = 'LSTM<hidden_size=8, direction="bidirectional">'
    given = [LAYER[0], *codes, *LAYER[3:], None, None, scales, zeros, scales, zeros]
    source, feed = one_node(f"com.microsoft.DynamicQuantize{node}", "yyy", given)
    results = load(source).run(None, feed)
    assert_agrees(results, expected(*one_node(node, "yyy", [LAYER[0], *decoded, *LAYER[3:]])))
    assert_agrees(results, expected(source, feed), 0.02)  # onnxruntime rounds the activations too
