"""The library in a Python that is already running. Each script has a process of its own."""

import sys
import textwrap

import pytest
from c_abi.toolchain import config, library, run, tool

PRELUDE = """\
import ctypes, os, sys
from ctypes import byref, c_void_p
import acl

lib = ctypes.{kind}({library!r})
lib.AclGetLastError.restype = ctypes.c_char_p

def create(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0, lib.AclGetLastError()
    return handle

ctx = create(lib.AclCreateContext, 1, None)
from acl._bindings import _handles
"""


def script(text, kind="CDLL"):
    source = PRELUDE.format(kind=kind, library=str(library())) + textwrap.dedent(text)
    result = run(sys.executable, "-c", source)
    assert not result.stderr
    return result.stdout


@pytest.mark.parametrize("kind", ["CDLL", "PyDLL"], ids=["without the GIL", "holding the GIL"])
def test_it_shares_the_interpreter_and_leaves_it_as_it_was(kind):
    script(
        """
        import atexit, signal, warnings
        assert isinstance(_handles.contexts[ctx.value], acl.ClContext)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert warnings.formatwarning.__module__ in ("warnings", "_py_warnings")
        create(lib.AclCreateQueue, ctx, None)

        @atexit.register
        def destroy():
            assert lib.AclDestroyContext(ctx) == 0
        """,
        kind,
    )


def test_options_reach_the_context_and_the_queue():
    script(
        """
        from acl._bindings._ffi import address, ffi

        options = ffi.new("AclContextOptions *", {"mode": 1, "enable_fast_math": 0xCC})
        context = _handles.contexts[create(lib.AclCreateContext, 0, c_void_p(address(options))).value]
        assert isinstance(context, acl.CpuContext) and context.mode is acl.ExecutionMode.FAST_START
        assert context._settings.fast_math
        for mode in range(4):
            queue = create(lib.AclCreateQueue, ctx, (ctypes.c_int32 * 2)(mode, 0))
            assert _handles.queues[queue.value].tuning == mode
        """
    )


def test_any_operator_runs_behind_a_handle_and_no_exception_escapes():
    script(
        """
        from acl._bindings._ffi import ffi
        from acl._bindings._operators import create_operator

        class Raising(acl.IOperator):
            error = None

            def run(self, queue, pack):
                assert isinstance(queue, acl.ClQueue) and isinstance(pack, acl.TensorPack)
                if self.error is not None:
                    raise self.error

            def _release(self):
                pass

        class Unprintable(Exception):
            def __str__(self):
                raise ValueError

        operator, out = Raising(_handles.contexts[ctx.value]), ffi.new("AclOperator *")
        create_operator(out, lambda: operator)
        queue, pack = create(lib.AclCreateQueue, ctx, None), create(lib.AclCreateTensorPack, ctx)
        handles = c_void_p(out[0]), queue, pack
        assert lib.AclRunOperator(*handles) == 0
        for operator.error, status, text in [
            (KeyError("k"), 1, b"AclRunOperator: KeyError: 'k'"),
            (SystemExit(3), 1, b"AclRunOperator: SystemExit: 3"),
            (Unprintable(), 1, b"AclRunOperator: Unprintable"),
            (MemoryError(), 2, b"AclRunOperator: the host is out of memory"),
            (acl.UnsupportedConfigError("\\udcff"), 7, b"AclRunOperator: \\\\udcff"),
        ]:
            assert (lib.AclRunOperator(*handles), lib.AclGetLastError()) == (status, text)
        info = (ctypes.c_size_t * 3)(24, 9, 9)
        assert lib.AclGetOperatorInfo(handles[0], info) == 0 and list(info) == [24, 0, 0]
        assert lib.AclDestroyOperator(handles[0]) == 0 and operator.closed
        """
    )


def test_a_call_after_python_has_finalised_is_an_error(tmp_path):
    (tmp_path / "late.c").write_text(
        "#include <aclcompute/AclExt.h>\n#include <stdio.h>\n"
        "__attribute__((destructor)) static void late(void) {\n"
        '    printf("%d ", AclDestroyContext(NULL));\n    puts(AclGetLastError());\n}\n'
    )
    flags = [*config()["cflags"], *config()["libs"], "-shared", "-fPIC"]
    run(tool("cc"), tmp_path / "late.c", *flags, "-o", tmp_path / "late.so")
    output = script(f"ctypes.CDLL({str(tmp_path / 'late.so')!r})")
    assert output == "1 libaclcompute has stopped: this process has finalised its Python\n"
