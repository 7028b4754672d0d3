"""Reductions: the template that walks rows once for each pass."""

__all__: list[str] = []
