"""CompileContext: builds programs for one device, and remembers them in memory and on disk."""

import os
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import pyopencl as cl

from acl.codegen import read_template
from acl.core import (
    BuildError,
    DeviceInfo,
    InvalidArgumentError,
    InvalidStateError,
    Launch,
    instance,
    logger,
    path,
)
from acl.runtime import _process
from acl.runtime._api import code_name, driver
from acl.runtime._builders import Job, shared_out
from acl.runtime._cache import DiskCache, digest
from acl.runtime._devices import describe
from acl.runtime._includes import INCLUDE, inline_includes
from acl.runtime._options import BuildOptions
from acl.runtime.drivers import quirks_of

PathLike = str | os.PathLike[str]


def program_text(launch: Launch, info: DeviceInfo, fast_math: bool) -> tuple[str, str, bool]:
    """The source and options that a device gets, and whether those may take its driver's shortcut."""
    source, ours, quirks = launch.source, not launch.users_own, quirks_of(info.platform)
    options = f"-w {launch.options}".rstrip()  # or a driver may count its remarks aloud on stderr
    if ours:
        source = quirks.adapted(source, info)  # rounded.cl stays outside, since it needs the real fma
    if fast_math:
        options += " -cl-fast-relaxed-math"
    elif info.rounds_division:
        options += " -cl-fp32-correctly-rounded-divide-sqrt"
    elif "#ifndef DIVIDE" in source and not quirks.divides_exactly(info):
        source, ours = read_template(__package__, "rounded.cl") + source, False
    return source, options, ours


class CompileContext:
    """Builds programs and makes kernels. It is safe in several threads.

    A program is known by its source, options, device and driver, so a name never brings back a stale one.
    """

    _context: cl.Context
    _device: cl.Device

    def __init__(
        self,
        context: cl.Context,
        device: cl.Device | None = None,
        *,
        kernel_path: PathLike | None = None,
        cache_dir: PathLike | None = None,
    ) -> None:
        self.kernel_path = kernel_path
        self._cache = DiskCache(None if cache_dir is None else path("cache_dir", cache_dir))
        self._owned = False
        self._compiled = 0
        self._awaited: set[Job] = set()  # known to be missing, and not compiled yet
        self._programs: dict[str, cl.Program] = {}
        self._building: dict[str, threading.Lock] = {}
        self.set_context(context)
        if device is not None:
            self.set_device(device)

    @property
    def context(self) -> cl.Context:
        return self._context

    @property
    def device(self) -> cl.Device:
        return self._device

    def set_context(self, context: cl.Context) -> None:
        """Build for the first device of `context` from now on. The built programs are forgotten."""
        instance("context", context, cl.Context, "pass a pyopencl context, such as ctx.cl_ctx")
        self._retarget(context, context.devices[0])

    def set_device(self, device: cl.Device) -> None:
        """Build for another device of the same context. The built programs are forgotten."""
        if instance("device", device, cl.Device) not in self._context.devices:
            raise InvalidArgumentError(f"the device {device.name} is not in this compile context's context")
        self._retarget(self._context, device)

    @property
    def fp16_supported(self) -> bool:
        """Whether kernels can compute in `half`. Storing f16, as acl's own do, works everywhere."""
        return "cl_khr_fp16" in self._info.extensions

    @property
    def int64_base_atomics_supported(self) -> bool:
        return "cl_khr_int64_base_atomics" in self._info.extensions

    @property
    def compute_units(self) -> int:
        return self._info.compute_units

    @property
    def device_version(self) -> str:
        return self._info.version

    @property
    def default_range(self) -> tuple[int, int] | None:
        """The local size to use when there is no better one. None leaves it to the driver."""
        return (128, 1) if self._info.ip_target in ("midgard", "t600", "t700", "t800") else None

    def max_work_group_size(self, kernel: cl.Kernel | None = None) -> int:
        """The device's limit, or that of one kernel on it."""
        if kernel is None:
            return self._info.max_work_group_size
        instance("kernel", kernel, cl.Kernel)
        with driver("describe the kernel"):
            return kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)

    @property
    def programs_compiled(self) -> int:
        """How many programs were compiled from source, because neither cache had them."""
        return self._compiled

    @property
    def built_programs(self) -> dict[str, cl.Program]:
        """A copy of the in-memory cache. A built program's key is its name, `#` and a digest."""
        return dict(self._programs)

    def add_built_program(self, name: str, program: cl.Program) -> None:
        """Offer a program under a name, or under its key from `built_programs`. Nothing is overwritten."""
        # Asking pyopencl about a program that it has not yet handed to the driver makes it warn.
        if instance("program", program, cl.Program)._prg is None:
            raise InvalidArgumentError(f"the program {name!r} is not built; call its build() first")
        with driver("describe the program"):
            context = program.get_info(cl.program_info.CONTEXT)
        if context != self._context:
            raise InvalidArgumentError(f"the program {name!r} was built in another OpenCL context")
        self._programs.setdefault(instance("name", name, str), program)

    def clear_programs_cache(self) -> None:
        """Forget the built programs. Their kernels go on working, and the cache on disk stays."""
        self._programs = {}

    def build_program(
        self,
        program_name: str,
        source: str | bytes,
        kernel_path: PathLike | None = None,
        options: str | Iterable[str] = (),
        is_binary: bool = False,
    ) -> cl.Program:
        """Build OpenCL C, or with `is_binary` load what `program.binaries` gave."""
        instance("program_name", program_name, str)
        flags = str(BuildOptions(options))
        if is_binary:
            return self._described_program(program_name, instance("a binary", source, bytes), flags)
        text = instance("source", source, str, "pass is_binary=True with a binary").removeprefix("\ufeff")
        if (folder := kernel_path or self.kernel_path) is not None:
            text = inline_includes(text, Path(path("kernel_path", folder)))
        return self._described_program(program_name, text, flags)

    def create_kernel(
        self,
        kernel_name: str,
        program_name: str,
        source: str | bytes | None = None,
        kernel_path: PathLike | None = None,
        options: str | Iterable[str] = (),
        is_binary: bool = False,
    ) -> cl.Kernel:
        """A new kernel object. Without `source`, `program_name` is one that `built_programs` lists."""
        if source is not None:
            program = self.build_program(program_name, source, kernel_path, options, is_binary)
        elif (known := self._programs.get(instance("program_name", program_name, str))) is not None:
            program = known
        else:
            raise InvalidArgumentError(f"no built program is named {program_name!r}; pass its source")
        with driver(f"create the kernel {kernel_name!r}"):
            names = str(program.get_info(cl.program_info.KERNEL_NAMES)).split(";")
            if kernel_name not in names:
                has = ", ".join(names) or "none"
                raise InvalidArgumentError(f"{program_name!r} has no kernel {kernel_name!r}; it has {has}")
            return cl.Kernel(program, kernel_name)

    def _retarget(self, context: cl.Context, device: cl.Device) -> None:
        if self._owned and (context, device) != (self._context, self._device):
            raise InvalidStateError(
                "this compile context follows its acl context; call that one's set_cl_ctx"
            )
        _process.drivers_loaded = True
        self._context, self._device, self._info = context, device, describe(device)
        self._quirks = quirks_of(self._info.platform)
        self.clear_programs_cache()

    def _key(self, *parts: str | bytes) -> bytes:
        info = self._info
        return digest([info.platform, info.name, info.version, info.driver, *parts])

    def _job(self, name: str, source: str | bytes, options: str, target: str = "", ours: bool = False) -> Job:
        _process.refuse_after_fork()
        return Job(
            name, source, options, self._key(type(source).__name__, source, options, target), target, ours
        )

    def _described_program(self, name: str, source: str | bytes, options: str) -> cl.Program:
        """If it can be, a program that describes its parameters, so that launches can check arguments."""
        with suppress(BuildError):  # a compiler may fail with this option on a kernel that has none
            return self._program(self._job(name, source, f"{options} -cl-kernel-arg-info".lstrip()))
        return self._program(self._job(name, source, options))

    def _launch_programs(self, launches: Sequence[Launch], fast_math: bool) -> list[cl.Program | BuildError]:
        """The program of each launch, or why it does not build. Many new ones are compiled on all cores."""
        codes = [(each.name, each.source, each.ptx_target, each.users_own) for each in launches]
        distinct = dict(zip(codes, launches, strict=True))
        jobs = {code: self._launch_job(launch, fast_math) for code, launch in distinct.items()}
        missing = [
            job for job in jobs.values() if not (job.label in self._programs or self._cache.has(job.key))
        ]
        found: dict[Job, cl.Program | BuildError] = {}
        self._awaited.update(missing)
        try:
            with closing(shared_out(missing, self._device, self._info)) as outcomes:
                for job, binary in outcomes:
                    found[job] = self._program_or_error(job, binary)
                    self._awaited.discard(job)
        finally:
            self._awaited.difference_update(missing)
        programs = {code: found.get(job) or self._program_or_error(job) for code, job in jobs.items()}
        return [programs[code] for code in codes]

    def _launch_program(self, launch: Launch, fast_math: bool) -> cl.Program:
        return self._program(self._launch_job(launch, fast_math))

    def _launch_job(self, launch: Launch, fast_math: bool) -> Job:
        source, options, ours = program_text(launch, self._info, fast_math)
        return self._job(launch.name, source, options, launch.ptx_target or "", ours)

    def _program_or_error(self, job: Job, binary: bytes | None = None) -> cl.Program | BuildError:
        try:
            return self._program(job, binary)
        except BuildError as error:
            return error

    def _program(self, job: Job, binary: bytes | None = None) -> cl.Program:
        """`binary` is what another process has just compiled the job to."""
        with self._building.setdefault(job.label, threading.Lock()):
            program = self._programs.get(job.label)
            if program is None and isinstance(job.source, bytes):
                program = self._build(job)
            elif program is None and (program := self._load(job, binary)) is not None:
                self._keep(job, binary)
                logger.info("compiled %s in another process", job.name)
            elif program is None:
                program = self._load(job, self._cache.load(job.key)) or self._compile(job)
            self._programs[job.label] = program
        return program

    def _load(self, job: Job, binary: bytes | None) -> cl.Program | None:
        try:
            return self._build(job._replace(source=binary)) if binary else None
        except BuildError as error:
            logger.info("the driver refused a binary, so it will be rebuilt: %s", error)
            return None

    def _compile(self, job: Job) -> cl.Program:
        started, program = time.perf_counter(), self._build_source(job)
        with driver(f"give the binary of {job.name!r}"):
            binary = program.binaries[program.devices.index(self._device)]
        if job.ptx_target:
            binary = self._quirks.retarget(binary, job.ptx_target)
            program = self._build(job._replace(source=binary))
        self._keep(job, binary)
        logger.info("compiled %s in %.2f s", job.name, time.perf_counter() - started)
        return program

    def _keep(self, job: Job, binary: bytes | None) -> None:
        if binary and not INCLUDE.search(
            str(job.source)
        ):  # the key cannot cover a header that the driver read
            self._cache.store(job.key, binary)
        self._compiled += 1

    def _build_source(self, job: Job) -> cl.Program:
        if not (shortcut := job.ours and self._quirks.shortcut(str(job.source), job.options, self._info)):
            return self._build(job)
        try:
            return self._build(job._replace(source=shortcut[0], options=shortcut[1]))
        except BuildError as error:
            reason = error.log
        program = self._build(job)
        logger.warning("%s builds only with the driver's whole header, which is slower: %s", job.name, reason)
        return program

    def _build(self, job: Job) -> cl.Program:
        name, code, options, key = job[:4]
        # The bare class: pyopencl's wrapper adds options of its own and turns any log into a warning.
        bare, program = cl._cl._Program, None
        try:
            if isinstance(code, str):
                program = bare(self._context, code.encode(errors="replace").decode())
            else:
                program = bare(self._context, [self._device], [code])
            with _process.DriverCall():
                program._build(options.encode(), [self._device])
        except cl.Error as error:
            log = "" if program is None else program.get_build_info(self._device, cl.program_build_info.LOG)
            log = str(log).strip()
            path = self._cache.save_source(key, code) if isinstance(code, str) else None
            lines = [
                f"cannot build {name!r} for {self._info.name}:",
                log or code_name(error.code),
            ]
            lines += [f"options: {options}"] * bool(options) + [f"source: {path}"] * bool(path)
            raise BuildError("\n".join(lines), log, options, path) from None
        return cl.Program(program)
