"""Depthwise convolutions and pools, as kinds."""

from acl.core import typical
from acl.kernels._family import Kind, by_name
from acl.kernels.elementwise import MapFamily
from acl.kernels.fused import GroupProblem
from acl.kernels.window._family import WindowFamily, slide_of


def _features(problem: GroupProblem) -> dict[str, int]:
    node = slide_of(problem)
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


DEPTHWISE = Kind("depthwise", by_name(MapFamily(), WindowFamily()), _features)
POOL = Kind("pool", by_name(MapFamily(), WindowFamily()), _features)
