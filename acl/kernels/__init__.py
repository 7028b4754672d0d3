"""Kernel generators: pure functions from a problem, a config and device facts to a recipe."""

__all__: list[str] = []
