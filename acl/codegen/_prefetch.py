"""Asking a CPU for memory ahead of its use."""

from acl.codegen._writer import TemplateWriter

_MACRO = """\
// Brings a line into the cache of level 1 or 2. The address need not exist.
#if defined(__x86_64__) || defined(__aarch64__)
#define FETCH_LINE(address, level) __builtin_prefetch((const void *)(size_t)(address), 0, 4 - level)
#else
#define FETCH_LINE(address, level)
#endif"""


def fetch_line(writer: TemplateWriter) -> str:
    """Give the kernel the macro FETCH_LINE(address, level), and return its name."""
    return writer.helper("FETCH_LINE", _MACRO)
