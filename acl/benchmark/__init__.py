"""Timing kernels beside other libraries, on lists of shapes."""

from acl.benchmark._peers import Peer, PeerName, open_peers
from acl.benchmark._run import OURS, OURS_CONSTANT, Measurement, Result, build_ahead, measure
from acl.benchmark._shapes import (
    BUILT_IN_LIST,
    BUILT_IN_SAMPLES,
    Shape,
    read_list,
    read_quantized,
    read_shapes,
)
from acl.benchmark._summary import Mean, means

__all__ = [
    "OURS",
    "OURS_CONSTANT",
    "Mean",
    "Measurement",
    "Peer",
    "PeerName",
    "Result",
    "Shape",
    "means",
    "measure",
    "open_peers",
    "read_shapes",
]
