"""What the tuner and its worker processes say to each other."""

from dataclasses import dataclass

from acl.tuning._problem import Tunable

# How long one sample runs a config for. A CPU's threads need longer to settle.
_CPU_SAMPLE, _GPU_SAMPLE = 0.004, 0.0006


def sample_seconds(is_cpu: bool) -> float:
    return _CPU_SAMPLE if is_cpu else _GPU_SAMPLE


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The options of `create_context` with which a worker opens its device."""

    device: int | str | None = None
    enable_fast_math: bool = False
    max_compute_units: int | None = None
    cache_dir: str | None = None


@dataclass(frozen=True)
class Heat:
    """Configs to check on one problem, and then to time in turn, so that drift treats them alike."""

    problem: Tunable
    configs: tuple[str, ...]
    rounds: int
    best_seconds: float | None = None  # of any config so far
    confirms: bool = False  # it times known contenders again, so a slow start does not put one out


@dataclass(frozen=True)
class Busy:
    """Names the config to blame if nothing more is heard."""

    config: str | None
    running: bool
