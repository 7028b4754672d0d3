"""Rewrites the source of one of our kernels as a function, which can stand beside others in one program.

It relies on the way that our templates are laid out. If it misses something, the program does not build, and
the kernels are launched one by one.
"""

import re

from acl.codegen import INLINE
from acl.core import Launch
from acl.kernels._family import EARLIER_RESULTS

_KERNEL = re.compile(r"^kernel __attribute__\(\(reqd_work_group_size\(.*\)\)\)\nvoid \w+\(", re.MULTILINE)
_LOCAL = re.compile(r"^ *local ((?:union \{[^}]*\}|\w+) \w[^;=]*;).*\n", re.MULTILINE)
_ATTRIBUTE = re.compile(r"__attribute__\(\((?:[^()]|\([^()]*\))*\)\) *")
# What starts a line outside all functions, and declares a function, a table or a type.
_DECLARED = re.compile(r"^(?:\w[\w *]*?\b(\w+)(?:\(|\[.*=| =)|(?:typedef.*|\}) (\w+);)", re.MULTILINE)
_FROM_THE_RUNTIME = ("DIVIDE", "SQRT")
_PLACE = re.compile(r"get_(global|group|num)_|get_local_size")


def can_be_stage(launch: Launch) -> bool:
    """Only the kernel's own function can be told another place in the launch."""
    if launch.users_own or launch.ptx_target or re.search(r"%n?ctaid|%ntid", launch.source):
        return False
    parts = _KERNEL.split(launch.source)
    return len(parts) == 2 and not _PLACE.search(parts[0])


def starts_early(launch: Launch) -> bool:
    """Whether it has work to do before it needs the results of the stages before it."""
    return EARLIER_RESULTS in launch.source


def as_stage(launch: Launch, number: int) -> str:
    """It declares the function `stage_N` and the types `storage_N` and, if it has numbers, `given_numbers_N`.

    The function takes a work-group's number, their count, its turn, its local memory and then the kernel's
    arguments.
    """
    # What an earlier stage wrote cannot be read through the cache for data that never changes.
    head, body = _KERNEL.split(launch.source.replace("ld.global.nc", "ld.global"))
    if not starts_early(launch):
        body = body.replace("\n{", f"\n{{\n    {EARLIER_RESULTS}", 1)
    body = body.replace(EARLIER_RESULTS, "chain_await(stage_turn);")
    declarations = _LOCAL.findall(body)
    renames = {name or kind: f"{name or kind}_{number}" for name, kind in _DECLARED.findall(_plain(head))}
    inside = {name: f"(stage_storage->{name})" for each in declarations for name in _variables(each)} | {
        "get_group_id(axis)": "(size_t)stage_group",
        "get_num_groups(axis)": "(size_t)stage_groups",
        "get_local_size(axis)": f"(size_t){launch.work_group_size}",
        "get_global_id(axis)": "(get_group_id(0) * get_local_size(0) + get_local_id(0))",
        "get_global_size(axis)": "(get_num_groups(0) * get_local_size(0))",
    }
    macros = [*renames, *re.findall(r"^ *#define (\w+)", launch.source, re.MULTILINE), *inside]
    return "\n".join(
        [
            *(f"#define {name} {text}" for name, text in renames.items()),
            head,
            f"typedef struct {{ {' '.join(declarations) or 'uint unused;'} }} storage_{number};",
            *(f"#define {name} {text}" for name, text in inside.items()),
            f"{INLINE} void stage_{number}(",
            "    const uint stage_group, const uint stage_groups, const chain_turn stage_turn,",
            f"    local storage_{number} *stage_storage," + _LOCAL.sub("", body),
            *(f"#undef {name.partition('(')[0]}" for name in macros if name not in _FROM_THE_RUNTIME),
        ]
    )


def _plain(text: str) -> str:
    return _ATTRIBUTE.sub("", text)


def _variables(declaration: str) -> list[str]:
    return re.findall(r"(\w+) *[,;]", re.sub(r"\{[^}]*\}|\[[^]]*\]", "", _plain(declaration)))
