"""PoCL, the usual driver for CPUs. It is set up through the environment alone.

Reading its header of built-in functions is up to half of a kernel's build. So the header is switched off by
its include guard, and the source declares the built-ins that it names. Each name gets all its overloads, so
a call resolves as it would have, and the machine code is the same.
"""

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

import pyopencl as cl

from acl.codegen import fill_template, read_template
from acl.core import POCL, DeviceInfo
from acl.runtime._process import temporary_folder
from acl.runtime.drivers._plain import Quirks, can_write

_AT_HWCAP, _HAS_SDOT = 16, 1 << 20
_ARM_CONVERSIONS = """\
CONVERSIONS({n})
#undef vload_half{n}
#undef vstore_half{n}_rte
#define vload_half{n} arm_widen{n}
#define vstore_half{n}_rte arm_narrow{n}"""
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
    ("atomic_max", ("int",), ("int @(volatile global int *, int)",)),
    ("tan|sinh|cosh|a(sin|cos|tan)h?", _FLOATS, ("{T} @({T})",)),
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


class Pocl(Quirks):
    platform = POCL
    starts_slowly = True  # a tenth of a second
    compiles_at_first_launch = True  # once more, for the launch's work-group size

    def prepare(self) -> None:
        """It looks for the linker on PATH at every build."""
        path = os.environ.get("PATH", "")
        if not shutil.which("ld", path=path):
            folders = os.pathsep.join([str(Path(sys.prefix, "bin")), "/usr/local/bin", os.defpath])
            if linker := shutil.which("ld", path=folders):
                os.environ["PATH"] = os.pathsep.join(filter(None, [path, str(Path(linker).parent)]))

    def start_environment(self) -> dict[str, str]:
        environment = {}
        # Pinned threads are 1.5 to 1.9 times as fast, but PoCL's pinning ignores taskset.
        if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == os.cpu_count():
            environment["POCL_AFFINITY"] = "1"
        # With nowhere to write, it lists no device. With no HOME it uses /tmp/pocl, maybe another user's.
        home = os.environ.get("HOME")
        root = os.environ.get("XDG_CACHE_HOME") or (os.path.join(home, ".cache") if home else "/tmp")
        if "POCL_CACHE_DIR" not in os.environ and not can_write(Path(root, "pocl")):
            environment["POCL_CACHE_DIR"] = temporary_folder("acl-pocl-")
        return environment

    def builder_environment(self) -> dict[str, str]:
        """Put into the binary what nearly every first launch asks for: under 65,536 groups of one item."""
        if os.environ.get("POCL_WORK_GROUP_SPECIALIZATION") == "0":
            return {}
        return {"POCL_BINARY_SPECIALIZE_WG": "1-1-1-goffs0-smallgrid"}

    def tuner_environment(self) -> dict[str, str]:
        return {"POCL_WORK_GROUP_SPECIALIZATION": "0"}  # the second compilation gains our kernels nothing

    def vnni_width(self, device: cl.Device) -> int:
        """Packaged builds target an older processor than they run on, but assemble any instruction."""
        is_host = _is_host(device)

        if is_host and _is_arm(device.version):
            return 4 if sys.platform == "linux" and ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HAS_SDOT else 0
        width = device.native_vector_width_float
        return width if is_host and {8: "avx_vnni", 16: "avx512_vnni"}.get(width) in _processor_flags() else 0

    def has_fast_fma(self, device: cl.Device) -> bool:
        """On Arm it is a call. On x86 it is the only way to get the widest fused instruction."""
        return not _is_arm(device.version)

    def has_fast_subnormals(self, device: cl.Device) -> bool:
        """PoCL turns flushing off for each kernel. Only Zen has CLZERO; Intel takes over 100 cycles."""
        return _is_host(device) and "clzero" in _processor_flags()

    def obstacle(self, info: DeviceInfo) -> str | None:
        if info.is_cpu and 0 < _version(info) < 7 and not shutil.which("ld", path=os.environ.get("PATH", "")):
            return "PoCL needs the linker 'ld' on PATH; install binutils"
        return None

    def adapted(self, source: str, info: DeviceInfo) -> str:
        source = super().adapted(source, info)
        if not _is_arm(info.version):
            return source
        tags: dict[str, str | int] = {"source": source, "has_sdot": bool(info.vnni_width)}
        tags["conversions"] = "\n".join(_ARM_CONVERSIONS.format(n=n) for n in (2, 4, 8, 16))
        return fill_template(read_template(__package__, "pocl_arm.cl"), tags)

    def divides_exactly(self, info: DeviceInfo) -> bool:
        return _is_arm(info.version)

    def shortcut(self, source: str, options: str, info: DeviceInfo) -> tuple[str, str] | None:
        """Without the header. That fails if the source calls a built-in that is not in `_FUNCTIONS`."""
        if not info.is_cpu or _version(info) < 3:
            return None
        names, doubles = sorted(set(re.findall(r"(\w+)\s*\(", source))), "cl_khr_fp64" in info.extensions
        declarations = [line for name in names for line in _declare(name, doubles)]
        return "\n".join([*declarations, "#line 1", source]), f"{options} -D_OPENCL_H_"


def _is_host(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU) and "remote" not in device.version.lower()


def _is_arm(version: str) -> bool:
    """A CPU's version names the target for which PoCL compiles."""
    return "aarch64" in version or "arm64" in version


@cache
def _processor_flags() -> list[str]:
    with suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
        return next((line.split() for line in lines if line.startswith("flags")), [])
    return []


def _version(info: DeviceInfo) -> int:
    found = re.search(r"PoCL (\d+)", info.driver, re.IGNORECASE)
    return int(found[1]) if found else 0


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
