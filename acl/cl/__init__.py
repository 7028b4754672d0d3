"""The OpenCL runtime: devices, programs, memory, queues and plans."""

__all__: list[str] = []
