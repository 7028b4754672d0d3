"""The portable local-memory kernel for GPUs."""

__all__: list[str] = []
