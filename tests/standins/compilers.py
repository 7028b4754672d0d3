"""Compilers for GPUs that are not here. They show what a kernel needs, but not that it is right."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

TOOL = Path(__file__).parents[2] / "scripts" / "standins" / "tool"


class Needs(NamedTuple):
    registers: int  # on Intel, those of a whole sub-group
    spilled: int  # bytes of a work item's private memory, whether spilled or never in registers


def tool(*command, folder=None):
    done = subprocess.run([TOOL, *map(str, command)], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def for_amd(source, options, tools, folder):
    (folder / "kernel.cl").write_text(source)
    library = f"--rocm-device-lib-path={tools}/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"
    target = "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1035", library
    text = tool(
        "clang-15", "-cl-std=CL1.2", *options.split(), "-O3", "-S", *target, "kernel.cl", "-o-", folder=folder
    )
    (folder / "kernel.s").write_text(text)
    facts = {name: int(number) for name, number in re.findall(r"^ +\.(\w+): +(\d+)$", text, re.MULTILINE)}
    return Needs(facts["vgpr_count"], max(facts["private_segment_fixed_size"], 4 * facts["vgpr_spill_count"]))


def for_intel(source, options, tools, folder):
    (folder / "kernel.cl").write_text(source)
    target = "-device", "tgllp", "--format", "zebin", "-output", "kernel", "-output_no_suffix"
    tool("ocloc", "compile", "-file", "kernel.cl", "-options", options, *target, folder=folder)
    text = next(each for each in (folder / "kernel", folder / "kernel.bin") if each.exists()).read_text(
        "latin-1"
    )
    scratch = re.findall(r"usage: +(?:spill_fill_space|private_space|single_space)\s+size: +(\d+)", text)
    return Needs(int(re.search(r"grf_count: +(\d+)", text)[1]), sum(map(int, scratch)))
