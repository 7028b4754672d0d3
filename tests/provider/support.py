"""onnxruntime with the provider registered, and what it says of a session."""

import functools
import os
import sys
from pathlib import Path

import numpy as np

from acl.onnx import provider

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

from tests.c_abi.toolchain import ROOT, lacking, run
from tests.onnx.support import expected

NAME = provider.get_ep_name()
Errors = onnxruntime.capi.onnxruntime_pybind11_state


@functools.cache
def devices():
    onnxruntime.register_execution_provider_library("acl-tests", provider.get_library_path())
    return [each for each in onnxruntime.get_ep_devices() if each.ep_name == NAME][-1:]


def settings(optimise=False, **options):
    """Unless told to, onnxruntime leaves the nodes as they are written."""
    found = onnxruntime.SessionOptions()
    found.intra_op_num_threads, found.log_severity_level = 1, 4
    if not optimise:
        found.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    found.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    found.add_provider_for_devices(devices(), options)
    return found


def load(source, **options):
    source = source.SerializeToString() if hasattr(source, "graph") else source
    session = onnxruntime.InferenceSession(source, settings(**options), enable_fallback=False)
    session.disable_fallback()
    return session


def parts(session):
    """The operators in each of the provider's parts."""
    taken = [each for each in session.get_provider_graph_assignment_info() if each.ep_name == NAME]
    return sorted(sorted(node.op_type for node in each.get_nodes()) for each in taken)


def assert_as_on_the_cpu(session, source, feed):
    for result, wanted in zip(session.run(None, feed), expected(source, feed), strict=True):
        result, wanted = np.asarray(result), np.asarray(wanted)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, 1e-5, 1e-5, strict=True)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)


def other_release(name):
    """A folder that `make test-full` fills."""
    folder = Path(sys.prefix, "onnxruntimes", name)
    return folder if folder.is_dir() else lacking(f"onnxruntime {name} (scripts/setup.sh onnxruntimes)")


def script(text, first_on_path=None, check=True):
    """Runs it in a new Python, after importing this module's names and those of tests.onnx.support."""
    path = os.pathsep.join(map(str, filter(None, [first_on_path, ROOT, os.environ.get("PYTHONPATH")])))
    imports = "from tests.provider.support import *\nfrom tests.onnx.support import *\n"
    return run(sys.executable, "-c", imports + text, env=os.environ | {"PYTHONPATH": path}, check=check)
