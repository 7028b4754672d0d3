"""What the code for views, indexing and windows needs of an emitter: names, and its inputs' values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from acl.codegen import Sampler, TemplateWriter, Vector, splat
from acl.core import DeviceInfo
from acl.graph import Chain, Node


@dataclass(frozen=True)
class Place:
    """The elements at `at` of a value as seen through `views`."""

    at: Sampler
    views: Chain = ()


class BaseEmitter(ABC):
    index: str  # the C type of coordinates
    prefix = ""  # of its names

    def __init__(self, writer: TemplateWriter, device: DeviceInfo) -> None:
        self.writer, self.device, self.block = writer, device, writer.block
        self._counts: dict[str, int] = {}

    def name(self, hint: str = "t") -> str:
        self._counts[hint] = self._counts.get(hint, 0) + 1
        return f"{self.prefix}{hint}_{self._counts[hint]}"

    def parameter(self, hint: str, value: int, ctype: str | None = None) -> str:
        return self.writer.variables.scalar(self.name(hint), ctype or self.index, value)

    def let(self, hint: str, expression: str, ctype: str | None = None) -> str:
        name = self.name(hint)
        self.writer.line(f"const {ctype or self.index} {name} = {expression};")
        return name

    @abstractmethod
    def value(self, node: Node, place: Place) -> Vector:
        """A vector as wide as the sampler, or of one value if all lanes have the same."""

    def whole(self, node: Node, place: Place) -> Vector:
        """As `value`, but always as wide as the sampler."""
        vector, width = self.value(node, place), place.at.width
        return (
            vector
            if vector.width == width
            else self.writer.declare(self.name(), vector.dtype, width, splat(vector, width))
        )
