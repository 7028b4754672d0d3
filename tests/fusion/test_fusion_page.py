"""docs/fusion.md."""

import re
from pathlib import Path

from acl import ops

PAGE = (Path(__file__).parents[2] / "docs" / "fusion.md").read_text()


def test_the_examples_run():
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), "fusion.md", "exec"), {})


def test_every_operator_is_listed():
    assert [name for name in ops.__all__ if f"`{name}`" not in PAGE] == []
