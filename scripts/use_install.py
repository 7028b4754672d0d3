"""What check_install.sh asks of a new installation, which needs none of the extras."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np

import acl
import mlgo
from acl.onnx import provider


def check_files(sources: Path) -> None:
    for module in (acl, mlgo):
        installed, source = Path(module.__path__[0]), sources / module.__name__
        assert installed.is_relative_to(sys.prefix), f"{module.__name__} came from {installed}"
        files = [path for path in source.rglob("*.*") if path.suffix != ".pyc"]
        missing = [str(path) for path in files if not (installed / path.relative_to(source)).is_file()]
        assert not missing, f"the package lacks {', '.join(missing)}"


def check_arithmetic() -> None:
    rng = np.random.default_rng(0)
    x, w, bias = (rng.integers(-3, 4, shape).astype(np.float64) for shape in [(33, 47), (47, 29), (29,)])
    layer = acl.fuse(lambda x, w, bias: acl.ops.relu(x @ w + bias))
    with acl.create_context() as ctx:
        a, b, c = (ctx.tensor(each, dtype="float32") for each in (x, w, bias))
        np.testing.assert_array_equal(acl.gemm(a, b).numpy(), x @ w)
        np.testing.assert_array_equal(layer(a, b, c).numpy(), np.maximum(x @ w + bias, 0))


if __name__ == "__main__":
    check_files(Path(sys.argv[1]))
    check_arithmetic()
    assert ctypes.CDLL(provider.get_library_path()).CreateEpFactories
    subprocess.run([Path(sys.prefix, "bin", "acl"), "devices"], check=True, stdout=subprocess.DEVNULL)
