"""The object model, data types and errors. Knows nothing of OpenCL."""

__all__: list[str] = []
