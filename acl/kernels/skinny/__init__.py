"""The portable GPU kernel for up to 16 rows."""

__all__: list[str] = []
