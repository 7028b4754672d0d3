"""docs/kernel-writer.md."""

import re
from pathlib import Path

from acl import writer

PAGE = (Path(__file__).parents[2] / "docs" / "kernel-writer.md").read_text()


def test_the_examples_run():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    assert names["dilate"].kernels[0].name == "acl_dilate"


def test_every_public_name_is_listed():
    names = [*writer.__all__, *(name for name in vars(writer.KernelWriter) if name[0] != "_")]
    names += [
        *writer.AddressMode,
        *writer.SamplerFormat,
        *writer.UnaryOp,
        *writer.BinaryOp,
        *writer.TernaryOp,
    ]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", PAGE)] == []
