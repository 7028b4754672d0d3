"""Target: the device that a file is made for, whether it is here or only described."""

from collections.abc import Mapping, Sequence
from typing import Any

from acl.compiler import Compiled, DeviceFacts, Options, compile_graph
from acl.core import Launch, Layout, Sizes, UnsupportedTargetError, warn, with_fast_math
from acl.export._description import read_device
from acl.graph import Graph
from acl.heuristics import Chooser
from acl.runtime import Engine, PathLike, plan_graph, program_text, quirks_of

_VNNI = "#define HAS_VNNI 1"
_VNNI_FLAGS = {4: "asimddp", 8: "avx_vnni", 16: "avx512_vnni"}  # by the width of a vector


class Target:
    """On a device that is here, kernels are built, so any that it refuses give way to others."""

    def __init__(self, engine: Engine, device_file: PathLike | None) -> None:
        self.engine, self.info, self._absent = engine, engine.info, None
        self.verdicts: Mapping[Any, str | None] = engine.trials
        if device_file is not None:
            described, settings = read_device(device_file), engine.settings
            self.info = with_fast_math(described.info, settings.fast_math)
            self.verdicts = described.failed_trials
            if not self.info.has_int64:
                raise UnsupportedTargetError(
                    f"{self.info.name} has no 64-bit integers, which acl's kernels need"
                )
            name = settings.ip_target or self.info.ip_target
            chooser = Chooser(self.info, name, settings.heuristics, settings.heuristics_file, settings.mode)
            self._absent = DeviceFacts(self.info, chooser, {}, self.verdicts)
        self._quirks = quirks_of(self.info.platform)

    def compile(
        self, graph: Graph, options: Options, layouts: Mapping[str, Layout], sizes: Sizes
    ) -> Compiled:
        if self._absent is None:
            return plan_graph(self.engine, graph, options, layouts, sizes)
        compiled = compile_graph(graph, self._absent, options, layouts, sizes)
        for note in compiled.notes:
            warn(note)
        return compiled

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
        return (
            *(info.name, info.platform, info.is_cpu),
            any(each.extras for each in launches),
            info.rounds_division and not self.engine.settings.fast_math,
            self._quirks.reports_work_group_limits,
            *(info.sm_version, info.sm_version if is_retargeted else 0),
            max((each.work_group_size for each in launches), default=1),
            info.local_memory,
            [_VNNI_FLAGS[info.vnni_width]] if uses_vnni and info.is_cpu else [],
        )
