"""Gathers the nodes that acl can run into as few groups as can each run in one piece."""

from collections import defaultdict
from collections.abc import Container

from acl.onnx.provider._offer import Offer


def groups(offer: Offer, refused: Container[int]) -> list[list[int]]:
    """No path leaves a group and comes back to it.

    A node's level is the most times that a path to it has passed from acl's nodes to others.
    """
    levels: list[int] = []
    found = defaultdict(list)
    for place, names in enumerate(offer.reads):
        sources = [offer.producers[name] for name in names if name in offer.producers]
        leaves = place in refused
        levels.append(max((levels[each] + (leaves and each not in refused) for each in sources), default=0))
        if not leaves:
            found[levels[place]].append(place)
    return list(found.values())
