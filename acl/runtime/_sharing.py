"""What memory a device can share with the host.

A GPU with unified memory gets buffers over memory that has an address of its own: the host's, or else SVM.
A map of such a buffer always gives that address, so a view stays valid after its unmap and across a run.
A map of an ALLOC_HOST_PTR buffer promises neither.
"""

from dataclasses import dataclass

import pyopencl as cl

from acl.core import Array
from acl.runtime._host import address_of, allocate_bytes, bytes_at

PAGE, CACHE_LINE = 4096, 64


@dataclass(frozen=True)
class Sharing:
    alignment: int = 0  # a buffer over host memory at a multiple of this is no copy; 0 if each one is
    needs_maps: bool = False  # it is a GPU, so the host may touch shared memory only while that is mapped
    svm_alignment: int | None = None  # to ask for, if tensors lie in SVM; 0 leaves it to the driver

    def takes(self, host: Array) -> bool:
        """Whether kernels would work in this very memory, given a buffer over it."""
        if self.needs_maps and self.alignment > 1:
            return fills_its_lines(host)
        return bool(self.alignment) and address_of(host) % self.alignment == 0

    def pages(self, context: cl.Context, size: int) -> Array:
        """New memory for a GPU to share. Call it in a `driver` block."""
        if self.svm_alignment is None:
            return allocate_bytes(size, None, PAGE)
        memory = cl.SVMAllocation(context, size, self.svm_alignment, cl.svm_mem_flags.READ_WRITE)
        return bytes_at(memory.svm_ptr, size, memory)


def fills_its_lines(host: Array) -> bool:
    """Intel copies other memory. On Mali, a neighbour in the last cache line could undo a kernel's writes."""
    return address_of(host) % PAGE == 0 and host.size % CACHE_LINE == 0
