"""Operator definitions: checks, shape rules and the choice of kernel."""

from acl.operators._kernel_operator import KernelOperator

__all__ = ["KernelOperator"]
