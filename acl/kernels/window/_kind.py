"""Depthwise convolutions and pools, as kinds."""

from acl.core import typical
from acl.graph import Slide
from acl.kernels._family import Kind, by_name
from acl.kernels.elementwise import MapFamily
from acl.kernels.fused import GroupProblem


def _features(problem: GroupProblem) -> dict[str, int]:
    node = next(each for each in problem.group.members if isinstance(each, Slide))
    images, height, width, channels = map(typical, node.shape)
    taps, stride = max(map(typical, node.window.taps)), max(map(typical, node.window.stride))
    return {
        "images": images,
        "height": height,
        "width": width,
        "channels": channels,
        "taps": taps,
        "stride": stride,
    }


DEPTHWISE = Kind("depthwise", by_name(MapFamily()), _features)
POOL = Kind("pool", by_name(MapFamily()), _features)
