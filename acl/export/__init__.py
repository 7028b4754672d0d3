"""Saves a model, a sketch or a fused function as one file that runs without Python. See docs/export.md."""

from acl.export._description import described, read_device, save_device
from acl.export._file import FORMAT_VERSION, Summary
from acl.export._save import save_function, save_model, save_sketch

__all__ = ["FORMAT_VERSION", "Summary", "save_device", "save_function", "save_model", "save_sketch"]
