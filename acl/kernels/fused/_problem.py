"""A group as the families that generate their kernels from its nodes see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from acl.core import DataType
from acl.graph import Broadcast, Group, Node, Scalar, unviewed
from acl.kernels.fused._emitter import Tensors
from acl.kernels.fused._work import group_operations, group_traffic

T = TypeVar("T")


@dataclass(frozen=True)
class GroupProblem:
    group: Group
    tensors: Tensors
    _derived: dict[object, Any] = field(default_factory=dict, compare=False)

    def derived(self, function: Callable[["GroupProblem"], T]) -> T:
        """`function(self)`, worked out once for the features, the estimates and the kernel."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]  # type: ignore[no-any-return]

    @cached_property
    def traffic(self) -> int:
        return group_traffic(self.group)

    @cached_property
    def operations(self) -> int:
        return group_operations(self.group)

    @property
    def itemsize(self) -> int:
        """The size of the elements that set the width of a vector: the widest that are loaded or stored.

        Broadcast inputs, such as a bias, do not count.
        """
        group = self.group
        read = (each for node in group.members for each in node.inputs if each not in group.members)
        sizes = [node.dtype.itemsize for node in (*group.stored, *read) if not _is_repeated(node)]
        return max(sizes, default=group.root.dtype.itemsize)

    @property
    def dtype(self) -> DataType:
        if self.group.root.dtype is DataType.BFLOAT16:
            return DataType.BFLOAT16
        return DataType.FLOAT16 if self.itemsize <= 2 else DataType.FLOAT32


def _is_repeated(node: Node) -> bool:
    base, views = unviewed(node)
    return isinstance(base, Scalar) or any(isinstance(each, Broadcast) for each in views)
