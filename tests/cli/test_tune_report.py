"""What `acl tune` says at the end. tests/tuning covers the command's work."""

import mlgo
from acl.cli._tune_report import _size


def test_a_file_that_changes_nothing_says_so():
    def described(family):
        return _size(mlgo.Tree("gemm-config", "gpu", "f32", [mlgo.Leaf(0, mlgo.Choice(family))]))

    assert "defers to it" in described("built-in")
    assert described("tiled") == "f32 gemm-config: leaves 1, distinct 1"
