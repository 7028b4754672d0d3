"""Builds libaclcompute.so and libaclprovider.so. setup.py calls this; it is not installed."""
