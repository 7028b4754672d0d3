"""Finding the libraries to compare with."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Protocol

from acl.benchmark._case import Case
from acl.benchmark._clblast import ClBlast
from acl.benchmark._cublas import CuBlas
from acl.benchmark._numpy import NumPy
from acl.benchmark._timing import Contender
from acl.core import DeviceInfo, UnsupportedTargetError, logger


class PeerName(StrEnum):
    NUMPY = "numpy"
    CLBLAST = "clblast"
    CUBLAS = "cublas"


class Peer(Protocol):
    description: str

    def contenders(self, case: Case) -> dict[str, Contender]:
        """The peer's columns for one case; none if it lacks the element type."""


def open_peers(device: DeviceInfo, names: Iterable[PeerName] | None = None) -> list[Peer]:
    """The named peers, each of which must be there, or else the installed ones that suit the device.

    NumPy beside a GPU and CLBlast on a CPU run only when named: either would take most of the time.
    """
    suitable = [PeerName.NUMPY] if device.is_cpu else [PeerName.CUBLAS, PeerName.CLBLAST]
    peers = []
    for name in suitable if names is None else dict.fromkeys(names):
        try:
            peers.append(_open(PeerName(name), device))
        except (ImportError, OSError, RuntimeError) as error:
            if names is not None:
                raise UnsupportedTargetError(f"cannot compare with {name}: {error}") from error
            logger.info("not comparing with %s: %s", name, error)
    return peers


def _open(name: PeerName, device: DeviceInfo) -> Peer:
    match name:
        case PeerName.NUMPY:
            return NumPy()
        case PeerName.CLBLAST:
            return ClBlast()
        case PeerName.CUBLAS:
            return CuBlas(device)
