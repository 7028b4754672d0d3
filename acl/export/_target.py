"""Target: the device that a file is made for, whether it is here or only described."""

from collections.abc import Mapping, Sequence
from typing import Any

from acl.compiler import Compiled, DeviceFacts, Options, compile_graph
from acl.core import Launch, Layout, Sizes, UnsupportedTargetError, warn, with_fast_math
from acl.export._description import read_device
from acl.graph import Graph
from acl.heuristics import Chooser
from acl.runtime import Engine, PathLike, chooser_of, plan_graph, program_text, quirks_of

_VNNI = "#define HAS_VNNI 1"
_VNNI_FLAGS = {4: "asimddp", 8: "avx_vnni", 16: "avx512_vnni"}  # by the width of a vector


class Target:
    """On a device that is here, kernels are built, so any that it refuses give way to others."""

    def __init__(self, engine: Engine, device_file: PathLike | None) -> None:
        self.engine, self._is_here, settings = engine, device_file is None, engine.settings
        self._facts = DeviceFacts(engine.info, chooser_of(engine), engine.unbuildable, engine.trials)
        if device_file is not None:
            described = read_device(device_file)
            info = with_fast_math(described.info, settings.fast_math)
            if not info.has_int64:
                raise UnsupportedTargetError(f"{info.name} has no 64-bit integers, which acl's kernels need")
            name = settings.ip_target or info.ip_target
            chooser = Chooser(info, name, settings.heuristics, settings.heuristics_file, settings.mode)
            self._facts = DeviceFacts(info, chooser, {}, described.failed_trials)
        self.info, self.verdicts = self._facts.device, self._facts.failed_trials
        self._quirks = quirks_of(self.info.platform)

    def compile(
        self, graph: Graph, options: Options, layouts: Mapping[str, Layout], sizes: Sizes
    ) -> Compiled:
        if self._is_here:
            return plan_graph(self.engine, graph, options, layouts, sizes)
        compiled = self.compile_unbuilt(graph, options, layouts, sizes)
        for note in compiled.notes:
            warn(note)
        return compiled

    def compile_unbuilt(
        self, graph: Graph, options: Options, layouts: Mapping[str, Layout], sizes: Sizes
    ) -> Compiled:
        return compile_graph(graph, self._facts, options, layouts, sizes)

    def texts(self, launch: Launch) -> tuple[str, str, str, str]:
        """The source and its options, and then any prelude and options that build it sooner."""
        source, options, ours = program_text(launch, self.info, self.engine.settings.fast_math)
        quick, quick_options = (ours and self._quirks.shortcut(source, options, self.info)) or (source, "")
        assert quick.endswith(source)
        return source, options, quick.removesuffix(source), quick_options

    def needs(self, launches: Sequence[Launch]) -> tuple[Any, ...]:
        """What a device must have to run these rightly, as the file lists it."""
        info = self.info
        is_retargeted = any(each.ptx_target for each in launches)
        # On Arm, every kernel is compiled with leave to use sdot.
        uses_vnni = info.vnni_width == 4 or any(_VNNI in each.source for each in launches)
        by_name = not self._quirks.has_one_compiler or any("sub-groups" in each.extras for each in launches)
        return (
            *(info.name, info.platform, info.is_cpu),
            by_name,
            info.rounds_division and not self.engine.settings.fast_math,
            self._quirks.reports_work_group_limits,
            *(info.sm_version, info.sm_version if is_retargeted else 0),
            max((each.work_group_size for each in launches), default=1),
            info.local_memory,
            [_VNNI_FLAGS[info.vnni_width]] if uses_vnni and info.is_cpu else [],
        )
