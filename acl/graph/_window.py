"""The geometry of a convolution or a pool."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """A kernel sliding over NHWC images. Pairs are (y, x)."""

    image: tuple[int, int]
    result: tuple[int, int]
    taps: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]
    before: tuple[int, int]  # padding
    channels: int
