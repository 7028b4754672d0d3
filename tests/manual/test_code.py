"""The code in the pages runs, in a folder with small files of the names that they use."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_abi.toolchain import config, tool
from llm.tiny import write_folder
from manual.test_names import PAGES, ROOT

import mlgo
from acl.cli import main

IMAGES = "net (float[1, 3, 224, 224] images) => (float[1, 3, 224, 224] logits) { logits = Relu(images) }"
TOKENS = """net (float[batch_size, sequence_length] x) => (float[batch_size, batch_size] y)
{ t = Transpose(x) y = MatMul(x, t) }"""
LEAF = mlgo.Leaf(0, mlgo.Choice("native"))
# Another process or machine, or minutes of work. tests/tuning and tests/cli run these on small inputs.
LEFT_OUT = re.compile("--scheduler|--standalone|--budget 0|--group|--skip-group|--seconds|--kind")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("A", "B", "x", "weights", "bias"):
        np.save(name, np.eye(8, dtype=np.float32))
    np.save("picture", np.ones((1, 3, 224, 224), np.float32))
    np.savez("tokens", x=np.eye(8, dtype=np.float32))
    write_folder(Path("smollm2"))
    Path("mine.csv").write_text("m,n,k\n8,16,24\n")
    trees = [mlgo.Tree("gemm-config", target, "f32", [LEAF]) for target in ("cpu", "gpu", "g77")]
    trees.append(mlgo.Tree("copy-config", "cpu", "f32", [mlgo.Leaf(0, mlgo.Choice("map"))]))
    mlgo.dump(mlgo.Heuristics(trees), "mine.mlgo")
    Path("other.mlgo").write_bytes(Path("mine.mlgo").read_bytes())
    for name, text in {"model": IMAGES, "resnet50": IMAGES, "minilm": TOKENS}.items():
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> {text}'), f"{name}.onnx")


def blocks(page, language):
    """With searches cut to a few seconds."""
    found = re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [re.sub(r"(budget[ =])[1-9]\d*", r"\g<1>3", each) for each in found]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("acl ") and not LEFT_OUT.search(line)]


def pages(wanted):
    return pytest.mark.parametrize("page", list(filter(wanted, PAGES)), ids=lambda page: page.name)


@pages(lambda page: blocks(page, "python") and page.name != "c-api.md")  # whose block is acl's own source
def test_python(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


@pages(commands)
def test_commands(page, capsys):
    def status(line):
        with pytest.raises(SystemExit) as caught:
            main(shlex.split(line, comments=True)[1:])
        return caught.value.code

    for line in commands(page):
        code = status(line)
        if "is too short" in capsys.readouterr().err:  # for a busy machine to open the device
            code = status(line.replace("--budget 3", "--budget 30"))
        assert code == 0, line


def test_c_compiles():
    known = """enum { M = 4, N = 5, K = 6 };
    extern AclContext ctx; extern AclQueue queue; extern AclTensorPack pack; extern AclTensor tensors[3];
    extern void *result; extern AclTensorDescriptor images, weights, biases;"""
    for block in blocks(ROOT / "docs/c-api.md", "c"):
        includes = re.findall("^#include.*\n", block, re.MULTILINE)
        body = re.sub("^#include.*\n", "", block, flags=re.MULTILINE)
        source = f"#include <stdio.h>\n{''.join(includes)}{known}\nvoid example(void) {{\n{body}}}"
        flags = [*config()["cflags"], "-Werror", "-fsyntax-only", "-x", "c", "-"]
        subprocess.run([tool("cc"), *flags], input=source, text=True, check=True)
