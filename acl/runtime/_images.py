"""Images over buffers, through which some GPUs read weights faster."""

from weakref import WeakKeyDictionary

import pyopencl as cl

from acl.core import Image
from acl.runtime import _process
from acl.runtime._api import driver
from acl.runtime._pool import Block


class _Images(dict[tuple[int, int, int], cl.Image]):
    def __del__(self) -> None:
        if _process is not None and _process.forked:
            for image in self.values():
                _process.abandon(image)


_of_blocks: WeakKeyDictionary[Block, _Images] = WeakKeyDictionary()


def image_over(block: Block, image: Image) -> bytes:
    """As a kernel's argument. An image holds on to its buffer, so it is kept only as long as the block."""
    known = _of_blocks.setdefault(block, _Images())
    if (key := (image.channel_type, image.width, image.height)) not in known:
        shape = cl.ImageDescriptor()
        shape.image_type = cl.mem_object_type.IMAGE2D if image.height else cl.mem_object_type.IMAGE1D_BUFFER
        shape.shape, shape.pitches = (image.width, image.height or 1, 1), (0, 0)
        shape.buffer = block.buffer  # type: ignore[assignment]
        shape.num_mip_levels = shape.num_samples = 0
        pixel = cl.ImageFormat(cl.channel_order.RGBA, image.channel_type)
        with driver("make an image of a buffer"):
            known[key] = cl.Image(block.buffer.context, cl.mem_flags.READ_ONLY, pixel, desc=shape)
    return known[key].int_ptr.to_bytes(8, "little")
