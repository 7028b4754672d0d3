"""Tensor cores of NVIDIA Hopper, through wgmma and TMA."""

__all__: list[str] = []
