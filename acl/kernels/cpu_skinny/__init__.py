"""The CPU kernel for a few rows, which streams the right matrix."""

__all__: list[str] = []
