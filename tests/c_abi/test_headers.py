"""The headers, and what is derived from them."""

import re
import shutil
from pathlib import Path

import pytest
from c_abi.toolchain import STRICT, config, library, require_opencl, run, tool

from bindings.builder._headers import Headers
from bindings.builder._library import INCLUDE, SHIM

NAMES = Headers(INCLUDE, SHIM).names


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++17")])
def test_each_compiles_on_its_own_and_twice(name, compiler, language, standard):
    if "OpenCl" in name:
        require_opencl()
    text = (INCLUDE / name).read_text()
    uses = [
        f"{'Acl' + macro[4:-5].title().replace('_', '')} x{index} = {macro};"
        for index, macro in enumerate(re.findall(r"#define (ACL_\w+_INIT)", text))
    ]
    if "VALIDATE" in text:
        uses.append("AclOperator *marker = ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT;")
    source = f"#include <{name}>\n" * 2 + "".join(f"{use}\n" for use in uses)
    flags = [f"-std={standard}", *STRICT, f"-I{INCLUDE}", "-fsyntax-only"]
    run(tool(compiler), *flags, "-x", language, "-", input=source)


def test_only_one_needs_the_opencl_headers():
    source = "".join(f"#include <{name}>\n" for name in NAMES if name != "arm_compute/AclOpenClExt.h")
    assert "CL/" not in run(tool("cc"), f"-I{INCLUDE}", "-M", "-x", "c", "-", input=source).stdout


def test_a_cpp_program_links(tmp_path):
    source = "#include <arm_compute/Acl.h>\nint main() { return AclVersionInfo()->minor != 1; }\n"
    flags = [*config()["cflags"], *config()["libs"]]
    run(tool("c++"), "-x", "c++", "-", *flags, "-o", tmp_path / "host", input=source)
    run(tmp_path / "host")


def test_each_function_states_ownership_threads_and_statuses(headers):
    text = "".join((INCLUDE / name).read_text() for name in NAMES)
    for function in headers.functions:
        comment = re.search(rf"/\*((?:(?!/\*).)*)\*/\n[^\n;]*\b{function.name}\(", text, re.DOTALL)[1]
        assert re.search("Ownership:.*Threads:.*Statuses:", comment, re.DOTALL), function.name


def test_structs_that_may_grow_begin_with_their_size_and_end_without_padding():
    config()
    from acl._bindings._ffi import ffi

    text = "".join((INCLUDE / name).read_text() for name in NAMES if name.startswith("aclcompute/"))
    for name in re.findall(r"typedef struct (\w+) \{", text):
        fields = ffi.typeof(name).fields
        assert fields[0][0] == "struct_size", name
        assert fields[-1][1].offset + ffi.sizeof(fields[-1][1].type) == ffi.sizeof(name), name


def test_cffi_and_the_compiler_agree_on_every_struct():
    config()
    from acl._bindings._ffi import ffi

    lines = [f"#include <{name}>" for name in (*NAMES, "bridge.h")]
    for name in set(ffi.list_types()[1]) - {"AclEntries", "_cl_mem"}:
        facts = [f"offsetof({name}, {field}) == {at.offset}" for field, at in ffi.typeof(name).fields]
        facts.append(f"sizeof({name}) == {ffi.sizeof(name)}")
        lines += [f'_Static_assert({fact}, "{name}");' for fact in facts]
    source = "\n".join(lines)
    run(tool("cc"), f"-I{INCLUDE}", f"-I{SHIM}", "-fsyntax-only", "-x", "c", "-", input=source)


def test_the_installed_library_is_of_these_headers(headers):
    assert headers.digest.encode() in library().read_bytes(), "run: python -m bindings.builder"
    for name in NAMES:
        assert Path(config()["include_dir"], name).read_text() == (INCLUDE / name).read_text()


def test_the_library_exports_the_headers_functions_and_nothing_else(headers):
    symbols = run(tool("nm"), "-D", "--defined-only", library()).stdout.splitlines()
    assert sorted(line.split(None, 1)[1] for line in symbols) == sorted(
        f"T {function.name}" for function in headers.exported
    )
    assert "libpython" not in run(tool("readelf"), "-d", library()).stdout


def test_a_new_header_needs_no_other_change(tmp_path):
    shutil.copytree(INCLUDE, tmp_path / "include")
    (tmp_path / "include/aclcompute/AclAdded.h").write_text(
        '#include "aclcompute/AclExt.h"\n'
        "typedef struct AclThing_ *AclThing;\n"
        "AclStatus AclAdded(AclThing thing,\n    const char *const *names, AclGemmInfo *info);\n"
    )
    added = Headers(tmp_path / "include", SHIM)
    assert "entries.AclAdded(thing, names, info)" in added.stubs
    flags = [f"-I{tmp_path / 'include'}", f"-I{SHIM}", "-Wall", "-Werror", "-fsyntax-only"]
    run(tool("cc"), *flags, "-x", "c", "-", input=added.stubs)
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef(added.declarations)
    assert "AclAdded" in dict(ffi.typeof("AclEntries").fields)

    (tmp_path / "include/aclcompute/AclAdded.h").write_text("AclStatus AclAdded(void (*callback)(int));\n")
    with pytest.raises(ValueError, match="AclAdded"):
        Headers(tmp_path / "include", SHIM)
