"""Our declarations of onnxruntime's interface, against its own headers."""

import re

import pytest

from bindings.builder._library import INCLUDE, PROVIDER, SHIM
from tests.c_abi.toolchain import run, tool
from tests.provider.support import other_release, provider

OURS = re.sub(r"/\*.*?\*/", "", (PROVIDER / "types.h").read_text(), flags=re.DOTALL)
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", '-DACL_RELEASE=""', "-Wall", "-Werror"]
FLAGS += [f"-I{each}" for each in (INCLUDE, SHIM, PROVIDER)]


@pytest.fixture
def theirs():
    """Flags that put onnxruntime's header in the place of types.h."""
    folder = other_release("cpp") / "include/onnxruntime/core/session"
    return ["-DACLPROVIDER_TYPES_H", "-include", folder / "onnxruntime_c_api.h"]


def test_the_library_exports_two_functions_and_needs_nothing_of_onnxruntimes():
    symbols = run(tool("nm"), "-D", "--defined-only", provider.get_library_path()).stdout
    assert re.findall(r"\w+$", symbols, re.MULTILINE) == ["CreateEpFactories", "ReleaseEpFactory"]
    needs = run(tool("readelf"), "-d", provider.get_library_path()).stdout
    assert "onnxruntime" not in needs
    assert re.findall(r"PATH\).*\[(.*)\]", needs) == ["$ORIGIN"]


@pytest.mark.slow
def test_each_call_has_its_place_and_its_type(theirs):
    source = """#include <stddef.h>
    #include "calls.h"
    #define CHECK(Table, place, result, name, ...) \
        _Static_assert(offsetof(Table, name) == place * sizeof(void *), "the place of " #name); \
        _Static_assert(_Generic(((Table *)0)->name, result (*)(__VA_ARGS__): 1, default: 0), #name);
    #define IN_API(...) CHECK(OrtApi, __VA_ARGS__)
    #define IN_EP_API(...) CHECK(OrtEpApi, __VA_ARGS__)
    API_CALLS(IN_API) LATER_API_CALLS(IN_API) EP_API_CALLS(IN_EP_API)
    """
    run(tool("cc"), *FLAGS, *theirs, "-fsyntax-only", "-x", "c", "-", input=source)


@pytest.mark.slow
def test_each_field_has_its_offset_and_each_name_its_value(theirs, tmp_path):
    facts = re.findall(r"(\w+) = \d+", OURS)
    facts += [f"sizeof({name})" for name in re.findall(r"typedef enum \{[^}]*\} (\w+);", OURS)]
    for name, body in re.findall(r"struct (\w+) \{([^}]*)\}", OURS):
        fields = [first or second for first, second in re.findall(r"\(\*(\w+)\)|(\w+);", body)]
        facts += [f"offsetof({name}, {each})" for each in fields]
    # Ours end where version 23 of these did.
    ends = {"OrtEp": "GetKernelRegistry", "OrtEpFactory": "GetHardwareDeviceIncompatibilityDetails"}
    assert len(facts) > 40

    def values(facts, *flags):
        lines = "".join(f'printf("%ld\\n", (long){each});' for each in facts)
        source = f'#include <stddef.h>\n#include <stdio.h>\n#include "types.h"\nint main(void) {{ {lines} }}'
        run(tool("cc"), *FLAGS, *flags, "-x", "c", "-", "-o", tmp_path / "facts", input=source)
        return run(tmp_path / "facts").stdout.split()

    assert values([*facts, *(f"sizeof({name})" for name in ends)]) == values(
        [*facts, *(f"offsetof({name}, {field})" for name, field in ends.items())], *theirs
    )


@pytest.mark.slow
def test_the_callbacks_have_their_types(theirs):
    exports = """#include "factory.c"
    CreateEpApiFactoriesFn create = CreateEpFactories;
    ReleaseEpApiFactoryFn release = ReleaseEpFactory;"""
    run(tool("cc"), *FLAGS, *theirs, "-fsyntax-only", *PROVIDER.glob("*.c"), "-x", "c", "-", input=exports)
