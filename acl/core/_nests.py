"""Arguments and results, as they nest in tuples, lists and dicts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from acl.core._errors import InvalidArgumentError

MAX_NESTING = 16
NESTS = (tuple, list, dict)

Keys: TypeAlias = tuple[object, ...]  # of the dicts on the way to a leaf
Keyed: TypeAlias = Sequence[tuple[Keys, Any]]


def mapped(value: Any, function: Callable[[Any], Any], depth: int = 0) -> Any:
    """The same nest of tuples, lists and dicts, with `function` applied to all else in it."""
    if not isinstance(value, NESTS):
        return function(value)
    if depth >= MAX_NESTING:
        raise InvalidArgumentError(f"arguments and results nest at most {MAX_NESTING} deep")
    if isinstance(value, dict):
        return {name: mapped(each, function, depth + 1) for name, each in value.items()}
    items = [mapped(each, function, depth + 1) for each in value]
    return (
        type(value)(*items)
        if hasattr(value, "_fields")
        else items
        if isinstance(value, list)
        else tuple(items)
    )


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(value, found.append)
    return found


def keyed(value: Any) -> Keyed:
    """The leaves, each with its keys."""

    return _keyed(mapped(value, lambda each: each), ()) if isinstance(value, NESTS) else [((), value)]


def _keyed(nest: Any, keys: Keys) -> Keyed:
    if isinstance(nest, dict):
        return [leaf for key, each in nest.items() for leaf in _keyed(each, (*keys, key))]
    return (
        [leaf for each in nest for leaf in _keyed(each, keys)] if isinstance(nest, NESTS) else [(keys, nest)]
    )


def arranged(outs: Keyed, wanted: Sequence[Keys]) -> list[Any]:
    """What was given as `out`, in the order of the results: by key, or by position if it has no dict."""
    if len(outs) != len(wanted):
        raise InvalidArgumentError(f"out has {len(outs)} tensors, for {len(wanted)} results")
    if len(outs) == 1 and not outs[0][0]:
        return [outs[0][1]]
    given = [keys for keys, _ in outs]
    if not any(given):
        return [each for _, each in outs]
    if Counter(given) != Counter(wanted):
        ours, theirs = ([".".join(map(str, keys)) for keys in each if keys] for each in (wanted, given))
        raise InvalidArgumentError(f"out has the keys {theirs}, but the results have {ours}")
    waiting = defaultdict(list)
    for keys, each in reversed(outs):
        waiting[keys].append(each)
    return [waiting[keys].pop() for keys in wanted]
