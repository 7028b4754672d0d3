"""What check_install.sh asks of an installation with every extra: each command, and each library's job."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from distributed import LocalCluster

COMMANDS = ["", "devices", "gemm", "run", "bench", "tune", "config", "cache", "cache info", "cache clear"]
COMMANDS += ["mlgo", "mlgo check", "mlgo query", "mlgo show", "generate", "chat"]


def acl(line: str, status: int = 0) -> str:
    command = [Path(sys.prefix, "bin", "acl"), *line.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, f"acl {line} gave {result.returncode}:\n{result.stderr}"
    return result.stdout


def check_usage() -> None:
    from tokenizers import Padding, Tokenizer, Truncation  # noqa: F401 (the examples need these names)

    for command in COMMANDS:
        assert acl(f"{command} --help").startswith(f"Usage: acl {command}")
    for misuse in ("gemm", "tune --budget 0", "bench --peer nobody"):
        acl(misuse, status=2)


def check_products() -> None:
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    np.save("x.npy", x)
    text = """<ir_version: 8, opset_import: ["": 17]>
        square (float[4,4] x) => (float[4,4] y) { y = MatMul(x, x) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    for line in ("run m.onnx x.npy", "gemm x.npy x.npy --dtype bf16"):
        acl(f"{line} -o y.npy")
        np.testing.assert_allclose(np.load("y.npy"), x @ x, rtol=1e-2)
    Path("shapes.csv").write_text("m,n,k\n4,4,4\n")
    assert "NumPy" in acl("bench --shapes shapes.csv --peer numpy --seconds 0.01")


def check_language_models() -> None:
    sys.path += [str(root := Path(__file__).parents[1]), str(root / "tests")]
    from llm.tiny import write_folder

    from benchmarks.gguf_files import as_type, converted, save

    save(converted(write_folder(Path("tiny")), Path("tiny.gguf"), as_type("BF16")))
    first, second = (acl(f"generate {each} hello --max-tokens 8") for each in ("tiny", "tiny.gguf"))
    assert first == second != "\n"


def check_tuning() -> None:
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        acl(
            f"tune --model m.onnx -o m.mlgo --budget 10 --chart m.png --scheduler {cluster.scheduler_address}"
        )
    acl("mlgo check m.mlgo")
    assert Path("m.png").read_bytes().startswith(b"\x89PNG")


if __name__ == "__main__":
    for check in (check_usage, check_products, check_language_models, check_tuning):
        if sys.argv[1:] in ([], [check.__name__]):
            check()
