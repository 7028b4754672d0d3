"""Facts about a device, as kernel generators and heuristics see them."""

import re
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

POCL = "Portable Computing Language"  # the name of its platform

# Upstream's names, newest first: it takes the first that the model's name contains.
_MALI_MODELS = (
    *("g720", "g620", "g715", "g615", "g710", "g610", "g510", "g310", "g78ae", "g78", "g77", "g68", "g57"),
    *("g76", "g72", "g71", "g52lit", "g52", "g51big", "g51lit", "g51", "g31", "t600", "t700", "t800"),
)
_MALI_CODE_NAMES = {"lodx": "g610"}  # which a driver gives for a GPU that is newer than itself
_MALI_FAMILIES = ("midgard", "bifrost", "valhall", "fifthgen")
# The chips TU116 and TU117: GTX 16, MX450 and MX550, T400 to T2000, and CMP 30HX. The T4 is a TU104.
_TURING_WITHOUT_TENSOR_CORES = re.compile(r"\b(GTX ?16\d\d|MX ?\d{3}|T\d{3,4}|CMP 30HX)(?!\d)", re.IGNORECASE)
_GPU_VENDORS = {
    "nvidia": "nvidia",
    "advanced micro": "amd",
    "amd": "amd",
    "intel": "intel",
    "qualcomm": "adreno",
    "apple": "apple",
}
DOT_EXTENSIONS = {  # by the short names that kernels know them by
    "khr_dot": "cl_khr_integer_dot_product",
    "arm_dot": "cl_arm_integer_dot_product_int8",
    "arm_dot_acc": "cl_arm_integer_dot_product_accumulate_int8",
}

# What only some devices have, and kernels can do without. Each must pass a trial before it is used.
Extra: TypeAlias = Literal["image-1d", "image-2d", "sub-groups", "half", "dot"]
EXTRAS: tuple[Extra, ...] = get_args(Extra)
IMAGE_WIDTH = 1024  # pixels in a row of every 2D image; Mali asks for a multiple of 64


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """What a device is and what it can hold. Sizes are in bytes."""

    name: str
    vendor: str = ""
    platform: str = ""
    version: str = ""
    driver: str = ""
    is_cpu: bool = False
    compute_units: int
    max_work_group_size: int
    local_memory: int
    global_memory: int
    max_allocation: int
    vector_width: int = 1  # floats in a native vector
    sm_version: int = 0  # NVIDIA's compute capability, such as 90; 0 under any other driver
    extensions: frozenset[str] = frozenset()
    max_parameter_size: int = 1024  # of all the arguments of one kernel
    address_bits: int = 64
    has_int64: bool = True
    rounds_division: bool = True  # can round float division and square roots correctly
    vnni_width: int = 0  # ints in a native vector, if kernels can use VNNI, sdot or v_dot4 on those
    has_fast_fma: bool = True  # if not, `fma()` is a call or is done in software, and `a * b + c` is faster
    has_fast_subnormals: bool = False  # a CPU that keeps subnormal floats, and multiplies them at full speed
    mixes_lanes: bool = False  # a loop over a vector's lanes can get those of other work items, so unroll it
    image_pixels: int = 0  # the most in a 1D image over a buffer; 0 if there are none
    image_rows: int = 0  # the most in a 2D image over a buffer; 0 if there are none
    sub_group_language: str = ""  # the OpenCL C that has sub-groups here, such as "CL3.0"
    allows_half: bool = False  # kernels may compute in f16: the device can, and fast maths is enabled

    @property
    def ip_target(self) -> str:
        """The most specific name that a heuristics file can give this device."""
        if self.is_cpu:
            return {16: "cpu-avx512", 8: "cpu-avx2"}.get(self.vector_width, "cpu")
        if self.sm_version:
            return f"sm{self.sm_version}"
        if mali := re.search("mali-(.*)", self.name.lower()):
            family = {"g": "valhall", "t": "midgard"}.get(mali[1][:1], "bifrost")
            name = _MALI_CODE_NAMES.get(mali[1][:4], mali[1])
            return next((model for model in _MALI_MODELS if model in name), family)
        return next((name for word, name in _GPU_VENDORS.items() if word in self.vendor.lower()), "gpu")


def with_fast_math(info: DeviceInfo, enabled: bool) -> DeviceInfo:
    return replace(info, allows_half=enabled and "cl_khr_fp16" in info.extensions and not info.is_cpu)


def without(info: DeviceInfo, extra: Extra) -> DeviceInfo:
    return {
        "image-1d": replace(info, image_pixels=0),
        "image-2d": replace(info, image_rows=0),
        "sub-groups": replace(info, sub_group_language=""),
        "half": replace(info, allows_half=False),
        "dot": replace(info, extensions=info.extensions - {*DOT_EXTENSIONS.values()}, vnni_width=0),
    }[extra]


def has_local_memory(info: DeviceInfo) -> bool:
    """On Mali it is only cached RAM, so staging there gains nothing. Rusticl's answer is the same for all."""
    return "mali" not in lineage(info.ip_target)


def nvidia_driver_version(info: DeviceInfo) -> int:
    """The driver's branch, such as 580, or 0 if that is unknown."""
    found = re.match(r"(\d+)\.\d", info.driver)
    return int(found[1]) if found and info.sm_version else 0


def has_tensor_cores(info: DeviceInfo) -> bool:
    """No query tells this: some sm75 parts lack them, and run their instructions slowly on other units."""
    if info.sm_version == 75:
        return not _TURING_WITHOUT_TENSOR_CORES.search(info.name)
    return info.sm_version >= 70


def lineage(ip_target: str) -> tuple[str, ...]:
    """The names under which trees for a target are looked up, from specific to general."""
    if re.fullmatch(r"sm\d+", ip_target):
        return ip_target, "nvidia", "gpu"
    if ip_target.startswith("cpu-"):
        return ip_target, "cpu"
    if ip_target in (*_MALI_MODELS, *_MALI_FAMILIES):
        return ip_target, "mali", "gpu"
    if ip_target in ("mali", *_GPU_VENDORS.values()):
        return ip_target, "gpu"
    return (ip_target,)
