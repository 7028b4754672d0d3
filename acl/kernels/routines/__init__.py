"""Kernels with loops of their own, into which nothing is fused. Each has one portable form, and no config."""

from acl.kernels.routines._table import routine_recipes
