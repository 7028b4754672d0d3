"""Facts about a device, as kernel generators and heuristics see them."""

import re
from dataclasses import dataclass

POCL = "Portable Computing Language"  # the name of its platform

# Upstream's names, newest first: it takes the first that the model's name contains.
_MALI_MODELS = (
    *("g720", "g620", "g715", "g615", "g710", "g610", "g510", "g310", "g78ae", "g78", "g77", "g68", "g57"),
    *("g76", "g72", "g71", "g52lit", "g52", "g51big", "g51lit", "g51", "g31", "t600", "t700", "t800"),
)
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
    vnni_width: int = 0  # ints in a native vector, if kernels can use x86's VNNI on those

    @property
    def ip_target(self) -> str:
        """The most specific name that a heuristics file can give this device."""
        if self.is_cpu:
            return {16: "cpu-avx512", 8: "cpu-avx2"}.get(self.vector_width, "cpu")
        if self.sm_version:
            return f"sm{self.sm_version}"
        if mali := re.search("mali-(.*)", self.name.lower()):
            family = {"g": "valhall", "t": "midgard"}.get(mali[1][:1], "bifrost")
            return next((model for model in _MALI_MODELS if model in mali[1]), family)
        return next((name for word, name in _GPU_VENDORS.items() if word in self.vendor.lower()), "gpu")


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
    if ip_target in (*_MALI_MODELS, *_MALI_FAMILIES, *_GPU_VENDORS.values()):
        return ip_target, "gpu"
    return (ip_target,)
