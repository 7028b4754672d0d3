"""Attention that never stores its scores: one portable kernel, and one for NVIDIA's tensor cores."""

__all__: list[str] = []
