"""Files from earlier releases still open. They are for PoCL on the least of CPUs, so any CPU runs them."""

import numpy as np
import pytest
from export import layer
from export.support import STORED

import acl
from acl.core import POCL


@pytest.fixture(autouse=True)
def pocl():
    if not any(each.info.is_cpu and each.info.platform == POCL for each in acl.devices()):
        pytest.skip("the stored files are for PoCL")


@pytest.mark.parametrize("version", range(1, acl.export.FORMAT_VERSION + 1))
def test_a_stored_file_runs(load, version):
    runner = load(STORED / f"version-{version}.aclx")
    for call, ids in enumerate(([9, 0, 4], [1, 2, 3, 5, 8, -1], [7, 7, 6, 0]), 11):
        (result,) = runner(np.int32(ids), count=len(ids))
        np.testing.assert_array_equal(result, layer.expected(ids, call))


def test_a_stored_description_serves(ctx, load, file):
    assert layer.export(ctx, file, STORED / "device-1.json").device == "any CPU"
    np.testing.assert_array_equal(load(file)(np.int32([3, 1, 2]), count=3)[0], layer.expected([3, 1, 2], 11))
