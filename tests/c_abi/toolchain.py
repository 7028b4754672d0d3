"""Compiling and running C programs against the installed library."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]

# Seconds. Each C case opens a context, which on an H100 takes far longer while other workers do the same.
_HUNG = 900
# Where a machine keeps its drivers, which is not ours to find out.
_DRIVER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "LD_LIBRARY_PATH")
_FIND_LOADER = """
import ctypes
ctypes.CDLL("libOpenCL.so.1")
print(next(line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "/libOpenCL.so" in line))
"""


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def tool(name):
    return shutil.which(name) or lacking(name)


def run(*command, check=True, **options):
    """Fails, with all the output, unless the command succeeds."""
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", timeout=_HUNG, **options
    )
    assert not (check and result.returncode), f"status {result.returncode}\n{result.stdout}{result.stderr}"
    return result


def driver_environment():
    """What `env -i` leaves, with the way to the drivers if this machine needs one."""
    return {name: os.environ[name] for name in _DRIVER_VARIABLES if name in os.environ}


def bare_environment(**more):
    """That, and the tests' caches."""
    kept = ("ACL_CACHE_DIR", "ACL_DEVICE", "POCL_CACHE_DIR", "POCL_WORK_GROUP_SPECIALIZATION")
    return driver_environment() | {name: os.environ[name] for name in kept if name in os.environ} | more


@functools.cache
def config():
    tool("cc")
    return json.loads(run(sys.executable, "-m", "acl", "config", "--json").stdout)


def library():
    return Path(config()["lib_dir"], "libaclcompute.so")


@functools.cache
def opencl_flags():
    """How to link to the system's OpenCL loader, or None without it or its headers. CPATH may name those."""
    headers = run(tool("cc"), "-E", "-", input="#include <CL/cl.h>\n", check=False)
    loader = run(sys.executable, "-c", _FIND_LOADER, check=False)
    if headers.returncode or loader.returncode:
        return None
    return [loader.stdout.strip(), f"-Wl,-rpath,{Path(loader.stdout.strip()).parent}"]


def require_opencl():
    return opencl_flags() or lacking("opencl-c-headers, or an OpenCL loader,")
