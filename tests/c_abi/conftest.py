import functools

import pytest
from c_abi.toolchain import ROOT, bare_environment, config, library, opencl_flags, run, tool

from bindings.builder._headers import Headers
from bindings.builder._library import INCLUDE, SHIM


@pytest.fixture(scope="session")
def headers():
    return Headers(INCLUDE, SHIM)


@pytest.fixture(scope="session")
def suite(tmp_path_factory, headers):
    """Builds the C tests, "linked" to the library, loading it with "dlopen", or as a "plugin"."""

    @functools.cache
    def build(way):
        folder, opencl = tmp_path_factory.mktemp(way), opencl_flags()
        sources = [each for each in (ROOT / "tests/c_abi/c").glob("*.c") if opencl or each.stem != "opencl"]
        flags = ["-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread", "-ldl", "-lm"]
        flags += [*config()["cflags"], *(["-DWITH_OPENCL", *opencl] if opencl else [])]
        if way == "dlopen":
            names = [function.name for function in headers.functions]
            lookups = [f'#define {name} (*(__typeof__(&{name}))lookup("{name}"))\n' for name in names]
            (folder / "lookups.h").write_text("".join(lookups))
            flags += [f'-DWITH_DLOPEN="{library()}"', f"-I{folder}"]
        else:
            flags += config()["libs"] + (["-shared", "-fPIC"] if way == "plugin" else [])
        run(tool("cc"), *sorted(sources), *flags, "-o", folder / "suite")
        return folder / "suite"

    return build


@pytest.fixture
def alone(suite, tmp_path):
    """Runs one case in a process of its own, with a bare environment, and gives its result."""

    def run_case(name, target="gpu", way="linked", quiet=True, **environment):
        result = run(suite(way), target, name, cwd=tmp_path, env=bare_environment(**environment))
        assert result.stdout.endswith(f"ok {name}\n"), result.stdout
        assert not (quiet and result.stderr), result.stderr
        return result

    return run_case
