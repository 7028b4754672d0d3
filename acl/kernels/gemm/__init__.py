"""What the GEMM families share."""

__all__: list[str] = []
