"""The routines by name. Each is given a call, and the node's settings as keywords."""

from collections.abc import Callable

from acl.core import DeviceInfo, Recipe
from acl.graph import Routine
from acl.kernels._family import Recipes
from acl.kernels.fused import Tensors
from acl.kernels.routines._call import Call
from acl.kernels.routines._recurrence import recur
from acl.kernels.routines._selection import combine, last_places, running, suppress
from acl.kernels.routines._sort import order

_ROUTINES: dict[str, Callable[..., Recipe]] = {
    each.__name__: each for each in (combine, last_places, order, recur, running, suppress)
}


def routine_recipes(node: Routine, tensors: Tensors, device: DeviceInfo) -> Recipes:
    return Recipes(_ROUTINES[node.name](Call(node, tensors, device), **node.settings))
