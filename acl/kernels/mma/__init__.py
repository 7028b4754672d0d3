"""Tensor cores of NVIDIA cards from Turing on, through mma.sync."""

__all__: list[str] = []
