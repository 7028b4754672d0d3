"""Address modes and formats."""

import pytest
from writer.sampling import CASES


@pytest.mark.parametrize("case", CASES)
def test_against_numpy(ctx, case):
    case(ctx)
