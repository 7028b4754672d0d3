"""acl.ops in float64 NumPy. What is not defined here has NumPy's own name and meaning."""

import math

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])


def __getattr__(name):
    return getattr(np, name)


def rsqrt(x):
    return 1 / np.sqrt(x)


def clamp(x, min=None, max=None):
    return np.clip(x, min, max)


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def leaky_relu(x, slope=0.01):
    return np.where(x < 0, slope * x, x)


def elu(x, alpha=1):
    return np.where(x < 0, alpha * np.expm1(x), x)


def softplus(x):
    return np.logaddexp(0, x)


def hard_swish(x):
    return x * np.clip(x + 3, 0, 6) / 6


def silu(x):
    return x * sigmoid(x)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def sum(x, axis=None, keepdims=False):
    return np.sum(x, axis, keepdims=keepdims)


def log_softmax(x, axis=-1):
    shifted = x - np.max(x, axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def rms_norm(x, weight=1, *, axis=-1, eps=1e-5):
    return x / np.sqrt(np.mean(x * x, axis, keepdims=True) + eps) * weight


def layer_norm(x, weight=1, bias=0, *, axis=-1, eps=1e-5):
    return rms_norm(x - np.mean(x, axis, keepdims=True), weight, axis=axis, eps=eps) + bias


def pad(x, widths, value=0, mode="constant"):
    return np.pad(x, widths, mode, **({"constant_values": value} if mode == "constant" else {}))


def gather(x, indices, axis=0):
    return np.take(x, indices, axis)


def _windows(x, taps, stride, padding, fill):
    padded = pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)], fill)
    return np.lib.stride_tricks.sliding_window_view(padded, taps, (1, 2))[:, ::stride, ::stride]


def conv2d(x, weight, bias=0, *, stride=1, padding=0, groups=1):
    windows = _windows(x, weight.shape[1:3], stride, padding, 0)
    pixels = windows.shape[:3]
    left = windows.reshape(*pixels, groups, -1, *windows.shape[4:])
    right = weight.reshape(groups, -1, *weight.shape[1:])
    return np.einsum("nhwgcyx,goyxc->nhwgo", left, right).reshape(*pixels, -1) + bias


def max_pool2d(x, size, *, stride=None, padding=0):
    return _windows(x, (size, size), stride or size, padding, -np.inf).max((4, 5))


def avg_pool2d(x, size, *, stride=None, padding=0):
    return np.nanmean(_windows(x, (size, size), stride or size, padding, np.nan), (4, 5))


def resize(x, *, scale, mode):
    assert mode == "nearest"
    return x.repeat(scale, 1).repeat(scale, 2)
