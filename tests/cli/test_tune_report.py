"""What `acl tune` says at the end. tests/tuning covers the command's work."""

import mlgo
from acl.cli._tune import _tuning_seconds
from acl.cli._tune_report import _size


def test_a_file_that_changes_nothing_says_so():
    def described(family):
        return _size(mlgo.Tree("gemm-config", "gpu", "f32", [mlgo.Leaf(0, mlgo.Choice(family))]))

    assert "defers to it" in described("built-in")
    assert described("tiled") == "f32 gemm-config: leaves 1, distinct 1"


def test_the_start_the_report_and_the_chart_come_out_of_the_budget():
    cases = [(0, 3, False), (2, 3, False), (2, 2000, False), (2, 2000, True), (60, 3, False)]
    seconds = [_tuning_seconds(20, *each) for each in cases]
    assert 20 > seconds[0] > seconds[1] > seconds[2] > seconds[3] > seconds[4] == 10
