"""A packed right matrix, read through an image: Mali's and Adreno's texture units have their own cache."""

from collections.abc import Sequence

from acl.codegen import Operand, Sampler, TemplateWriter, grouped, register_type
from acl.core import IMAGE_WIDTH, DataType, DeviceInfo, Image, Launch, ceil_div

_NOTE = (
    "export_cl_image is set, but the right matrix is read from a buffer. An image needs a GPU that has them, "
    "and constant weights in runs of 4, 8 or 16"
)


def image_options(device: DeviceInfo) -> tuple[bool, ...]:
    """The values of `export_cl_image` that are worth timing."""
    return (False, True) if device.image_pixels or device.image_rows else (False,)


def image_notes(is_wanted: bool, launches: Sequence[Launch]) -> tuple[str, ...]:
    is_used = any(isinstance(each, Image) for launch in launches for each in launch.arguments)
    return (_NOTE,) * (is_wanted and not is_used)


def image_of(packed: Operand, elements: int, device: DeviceInfo) -> Image | None:
    """One with four elements to a pixel, if the device takes it. Its last row may need a longer buffer."""
    # Other elements than f16 are read as their bits, since a texture unit may flush subnormal floats.
    narrow = Image.HALF_FLOAT if packed.dtype is DataType.FLOAT16 else Image.UNSIGNED_INT16
    channel_type, pixels = narrow if packed.dtype.itemsize == 2 else Image.UNSIGNED_INT32, elements // 4
    if (rows := ceil_div(pixels, IMAGE_WIDTH)) <= device.image_rows:
        return Image(packed.buffer, channel_type, IMAGE_WIDTH, rows)
    return Image(packed.buffer, channel_type, pixels) if pixels <= device.image_pixels else None


def read_run(writer: TemplateWriter, image: Image, packed: Operand, at: Sampler, in_half: bool) -> None:
    """Declare `right`, as a load of `at` from the buffer would. `in_half` leaves f16 as it is."""
    name = writer.image(image)
    terms = [
        f"{grouped(coordinate)} * {writer.variables.scalar(f'b_pixels{axis}', 'uint', stride // 4)}"
        for axis, (coordinate, stride) in enumerate(zip(at.coordinates, packed.strides, strict=True))
        if stride and coordinate != "0"
    ]
    writer.line(f"const uint pixel = {' + '.join(terms)};")
    read = {  # read_imageh aborts the process under llvmpipe
        DataType.FLOAT16: "convert_half4(read_imagef({}))" if in_half else "read_imagef({})",
        DataType.BFLOAT16: "as_float4(read_imageui({}) << 16)",
    }.get(packed.dtype, f"as_{register_type(packed.dtype, 4)}(read_imageui({{}}))")
    place = f"(int2)({{0}} % {IMAGE_WIDTH}, {{0}} / {IMAGE_WIDTH})" if image.height else "(int){0}"
    pixels = (grouped(f"pixel + {each}" if each else "pixel") for each in range(at.width // 4))
    parts = ",\n    ".join(read.format(f"{name}, {place.format(each)}") for each in pixels)
    vector = f"half{at.width}" if in_half else register_type(packed.dtype, at.width)
    writer.line(f"const {vector} right = ({vector})({parts});")
