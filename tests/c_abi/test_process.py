"""The library as a guest in a host's process. The cases are in c/process.c."""

import pytest
from c_abi.toolchain import require_opencl


@pytest.mark.parametrize(("way", "target"), [("linked", "gpu"), ("dlopen", "cpu")])
def test_eight_threads_from_a_cold_start(alone, way, target):
    alone("eight_threads_from_a_cold_start", target, way)


@pytest.mark.parametrize(
    "case",
    [
        "exit_with_live_objects_and_queued_work",
        "exit_handler_from_before_the_first_call",
        "exit_handler_from_after_the_last_call",
        "exit_from_another_thread",
        "exit_while_threads_compile",
        "exit_while_threads_run",
        "exit_while_a_thread_starts_the_runtime",
        "exit_handler_joins_a_thread_that_calls",
    ],
)
def test_exit_while_the_driver_compiles(alone, tmp_path, case):
    # With these, PoCL compiles each kernel again at its first launch, in a thread of its own.
    alone(case, POCL_WORK_GROUP_SPECIALIZATION="1", POCL_CACHE_DIR=str(tmp_path / "pocl"))


def test_the_end_of_the_main_thread_is_not_an_exit(alone):
    alone("threads_go_on_after_the_main_one_ends")


def test_dlclose_then_dlopen(alone):
    alone("dlclose_then_dlopen", way="dlopen")


@pytest.mark.slow
def test_nothing_leaks(alone):
    alone("nothing_leaks")


def test_fork(alone):
    alone("a_forked_child_gets_an_error_and_the_parent_goes_on")


@pytest.mark.parametrize("target", ["gpu", "cpu"])
def test_signal_handlers(alone, target):
    alone("the_host_keeps_its_signal_handlers", target)


def test_division_by_zero(alone):
    require_opencl()
    alone("a_kernel_may_divide_by_zero_and_the_host_keeps_sigfpe")


def test_locale_and_floating_point_modes(alone):
    alone("the_host_keeps_its_locale_and_floating_point_modes", LC_ALL="C.UTF-8")


def test_without_a_driver(alone, tmp_path):
    (tmp_path / "none").mkdir()
    alone(
        "without_a_driver_no_target_is_supported",
        OCL_ICD_VENDORS=str(tmp_path / "none"),
        OCL_ICD_FILENAMES="",
        PYOPENCL_HOME=str(tmp_path / "none"),
    )


def reason(alone, **environment):
    return alone("every_call_fails_if_the_runtime_cannot_start", quiet=False, **environment).stdout


def test_a_missing_python(alone):
    assert "/no/such/python, does not exist" in reason(alone, ACL_PYTHON="/no/such/python")


def test_a_python_without_its_library(alone, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").touch()
    assert "--enable-shared" in reason(alone, ACL_PYTHON=str(tmp_path / "bin/python"))


def test_a_python_that_cannot_initialise(alone, tmp_path):
    assert "check PYTHONHOME" in reason(alone, PYTHONHOME=str(tmp_path))


@pytest.mark.parametrize(
    "statement", ["raise ImportError('numpy is broken')", "raise SystemExit('is broken')"]
)
def test_a_broken_package(alone, tmp_path, statement):
    (tmp_path / "numpy.py").write_text(statement)
    assert "is broken" in reason(alone, PYTHONPATH=str(tmp_path))
