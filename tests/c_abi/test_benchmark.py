import sys

import pytest
from c_abi.toolchain import ROOT, config, run


@pytest.mark.slow
def test_the_benchmark_runs():
    config()
    lines = run(
        sys.executable, ROOT / "benchmarks/c_abi.py", "--size", 32, "--processes", 1
    ).stdout.splitlines()
    assert [line.split(":")[0] for line in lines[1:]] == [
        "a run with no launch",
        "a run of 8^3",
        "f32 GEMM, 32^3",
        "process start to first result, warm cache",
    ]
