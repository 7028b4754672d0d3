"""Quantised weights as an operand of a kernel."""

from dataclasses import dataclass

from acl.codegen import Operand, TemplateWriter, fill_template, read_template
from acl.core import DataType, DeviceInfo, Format, Image, QuantizedDescriptor, panel_bytes
from acl.kernels.decoding._decoder import decoder

_PIXEL = 16  # bytes


@dataclass(frozen=True)
class Weights:
    buffer: str
    descriptor: QuantizedDescriptor

    @property
    def format(self) -> Format:
        return self.descriptor._format

    @property
    def columns(self) -> int:
        return self.descriptor._columns

    def start(self, writer: TemplateWriter) -> str:
        """The address of the first panel."""
        return writer.variables.address(Operand(self.buffer, DataType.UINT8, ()), ())

    def panel_bytes(self, writer: TemplateWriter) -> str:
        return writer.variables.scalar(f"{self.buffer}_panel", "long", panel_bytes(self.format, self.columns))

    def image(self, writer: TemplateWriter, prefix: str, device: DeviceInfo) -> str | None:
        """The name of an image of all the panels, if the device takes it. It comes with read_codes.cl."""
        pixels = self.descriptor.nbytes // _PIXEL
        if pixels > device.image_pixels:
            return None
        tags: dict[str, str | int] = {"_": prefix, "bits": self.format.bits}
        writer.helper("read_codes", fill_template(read_template(__package__, "read_codes.cl"), tags).rstrip())
        return writer.image(Image(self.buffer, Image.UNSIGNED_INT32, pixels))

    def panel_pixels(self, writer: TemplateWriter) -> str:
        pixels = panel_bytes(self.format, self.columns) // _PIXEL
        return writer.variables.scalar(f"{self.buffer}_pixels", "uint", pixels)

    def at(self, writer: TemplateWriter, row: str, column: str, device: DeviceInfo, rows: int = 1) -> str:
        """An expression for the weights of one column in `rows` rows, from one that `rows` divides."""
        prefix = decoder(writer, f"{self.format.name}_x{rows}_", self.format, rows, device)
        columns = writer.variables.scalar(f"{self.buffer}_columns", "uint", self.columns)
        return f"{prefix}at({self.start(writer)}, {self.panel_bytes(writer)}, {row}, {column}, {columns})"
