"""The cache-blocked SIMD kernel for CPUs."""

__all__: list[str] = []
