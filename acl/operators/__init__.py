"""Operator definitions: checks, shape rules and the choice of kernel."""

__all__: list[str] = []
