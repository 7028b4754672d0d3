"""docs/python-api.md."""

import re
from pathlib import Path

import acl

PAGE = (Path(__file__).parents[2] / "docs" / "python-api.md").read_text()


def test_the_examples_run():
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), "python-api.md", "exec"), {})


def test_every_activation_is_listed():
    assert [kind for kind in acl.ActivationKind if f"`{kind.name.lower()}`" not in PAGE] == []
