"""Writes OpenCL C: templates, a variable table, loads and stores. Text only."""

__all__: list[str] = []
