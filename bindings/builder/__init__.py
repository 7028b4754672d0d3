"""Builds libaclcompute.so from the headers in include/. setup.py calls this; it is not installed."""
