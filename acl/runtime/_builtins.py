"""Spares PoCL the reading of its header of built-in functions, which is up to half of a kernel's build.

The header is switched off by its include guard, and the source declares the built-ins that it names. Each
name gets all its overloads, so a call resolves as it would have, and the machine code is the same.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from acl.core import DeviceInfo, pocl_version

SKIP_HEADER = "-D_OPENCL_H_"

_SIGNED = ("char", "short", "int", "long")
_INTEGERS = (*_SIGNED, *(f"u{name}" for name in _SIGNED))
_FLOATS = ("float", "double")  # no kernel of ours computes in half
_NUMBERS = (*_INTEGERS, *_FLOATS)
_SAME_SIZE = {"float": "int", "double": "long"}
_WIDTHS = ("", "2", "3", "4", "8", "16")
_WRITABLE = ("global", "local", "private")
_N, _ROUNDING = "(?P<n>2|3|4|8|16)", "(_rt[enpz])?"

# Names, element types, overloads. {S} is the element and {T} each vector of it. {I} and {U} are the signed
# and unsigned integers of T's shape, {B} is what comparing two T gives, and {n} is the width in the name.
_FUNCTIONS = (
    ("get_(global|local)_(id|size)|get_group_id|get_num_groups", ("int",), ("size_t @(uint)",)),
    ("barrier", ("int",), ("void @(cl_mem_fence_flags)",)),
    ("atomic_cmpxchg", ("uint",), ("uint @(volatile global uint *, uint, uint)",)),
    ("exp|exp2|expm1|log|log1p|sqrt|rsqrt|erf|tanh|sin|cos|fabs|floor|ceil|rint", _FLOATS, ("{T} @({T})",)),
    ("pow|fmod", _FLOATS, ("{T} @({T}, {T})",)),
    ("fmin|fmax", _FLOATS, ("{T} @({T}, {T})", "{T} @({T}, {S})")),
    ("fma", _FLOATS, ("{T} @({T}, {T}, {T})",)),
    ("isnan", _FLOATS, ("{B} @({T})",)),
    ("abs", _INTEGERS, ("{U} @({T})",)),
    ("mul_hi", _INTEGERS, ("{T} @({T}, {T})",)),
    ("any|all", _SIGNED, ("int @({T})",)),
    ("min|max", _NUMBERS, ("{T} @({T}, {T})", "{T} @({T}, {S})")),
    ("clamp", _NUMBERS, ("{T} @({T}, {T}, {T})", "{T} @({T}, {S}, {S})")),
    ("select", _NUMBERS, ("{T} @({T}, {T}, {I})", "{T} @({T}, {T}, {U})")),
    (f"convert_(?P<to>{'|'.join(_NUMBERS)}){_N}?(_sat)?{_ROUNDING}", _NUMBERS, ("{to}{n} @({S}{n})",)),
    (f"vload{_N}", _NUMBERS, ("{S}{n} @(size_t, const {readable} {S} *)",)),
    (f"vstore{_N}", _NUMBERS, ("void @({S}{n}, size_t, {writable} {S} *)",)),
    (f"vload_half{_N}?", ("float",), ("float{n} @(size_t, const {readable} half *)",)),
    (f"vstore_half{_N}?{_ROUNDING}", ("float", "double"), ("void @({S}{n}, size_t, {writable} half *)",)),
)


def suits(info: DeviceInfo) -> bool:
    return info.is_cpu and pocl_version(info) >= 3


def with_declarations(source: str, info: DeviceInfo) -> str:
    """The source as it builds under SKIP_HEADER, unless it calls a built-in that is not listed here."""
    names, doubles = sorted(set(re.findall(r"(\w+)\s*\(", source))), "cl_khr_fp64" in info.extensions
    return "\n".join([*(line for name in names for line in _declare(name, doubles)), "#line 1", source])


@lru_cache(1024)
def _declare(name: str, doubles: bool) -> tuple[str, ...]:
    for pattern, elements, overloads in _FUNCTIONS:
        if match := re.fullmatch(pattern, name):
            forms = dict.fromkeys(
                overload.format(**types, **match.groupdict(""))
                for element, overload in product(elements, overloads)
                if doubles or element != "double"
                for types in _types(element)
            )
            attributes = _attributes(name)
            return tuple(f"__attribute__(({attributes})) {form.replace('@', name)};" for form in forms)
    return ()


def _types(element: str) -> Iterator[dict[str, str]]:
    signed = _SAME_SIZE.get(element, element.removeprefix("u"))
    for width, writable in product(_WIDTHS, _WRITABLE):
        for readable in (writable, "constant"):
            yield {
                "S": element,
                "T": element + width,
                "I": signed + width,
                "U": f"u{signed}{width}",
                "B": signed + width if width else "int",
                "readable": readable,
                "writable": writable,
            }


def _attributes(name: str) -> str:
    """What the optimiser may assume of a call."""
    if name.startswith(("vstore", "atomic")):
        return "overloadable"
    return "overloadable, " + ("convergent" if name == "barrier" else "pure" if "vload" in name else "const")
