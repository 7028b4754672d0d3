"""Finding the libraries to compare with."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Protocol, TypeAlias, runtime_checkable

from acl.benchmark._case import Case
from acl.benchmark._clblast import ClBlast
from acl.benchmark._cublas import CuBlas
from acl.benchmark._numpy import NumPy
from acl.benchmark._onnxruntime import OnnxRuntime
from acl.benchmark._timing import Contender
from acl.benchmark._torch import Torch
from acl.core import Array, DeviceInfo, UnsupportedTargetError, logger
from acl.samples import Sample


class PeerName(StrEnum):
    NUMPY = "numpy"
    CLBLAST = "clblast"
    CUBLAS = "cublas"
    ONNXRUNTIME = "onnxruntime"
    TORCH = "torch"


@runtime_checkable
class ProductPeer(Protocol):
    description: str

    def contenders(self, case: Case) -> dict[str, Contender]:
        """The peer's columns for one case; none if it lacks the element type."""


@runtime_checkable
class SamplePeer(Protocol):
    description: str

    def sample_contenders(self, sample: Sample, inputs: Sequence[Array]) -> dict[str, Contender]:
        """The same for a sample. Each reads its whole result."""


Peer: TypeAlias = ProductPeer | SamplePeer


def open_peers(
    device: DeviceInfo, names: Iterable[PeerName] | None = None, kinds: Iterable[str] = ("gemm",)
) -> list[Peer]:
    """The named peers, which must be there, or else the installed ones that suit the device and kinds.

    NumPy beside a GPU and CLBlast on a CPU run only when named: either would take most of the time.
    """
    of_products = [PeerName.NUMPY] if device.is_cpu else [PeerName.CUBLAS, PeerName.CLBLAST]
    of_samples = [PeerName.ONNXRUNTIME if device.is_cpu else PeerName.TORCH]
    suitable = (name for kind in kinds for name in (of_products if kind == "gemm" else of_samples))
    peers = []
    for name in dict.fromkeys(suitable if names is None else names):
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
        case PeerName.ONNXRUNTIME:
            return OnnxRuntime()
        case PeerName.TORCH:
            return Torch(device)
