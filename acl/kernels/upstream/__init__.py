"""Arm Compute Library's three kinds of kernel: native, reshaped and reshaped-only-rhs."""

__all__: list[str] = []
