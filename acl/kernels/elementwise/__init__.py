"""Kernels that treat each element alone."""

__all__: list[str] = []
