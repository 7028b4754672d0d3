"""A short, seeded run of the fuzzer on each reader."""

from itertools import islice

import pytest
from fuzzing.fuzz import READERS, trials


@pytest.mark.parametrize("name", READERS)
def test_damaged_files_load_or_are_refused(name, tmp_path):
    results = islice(trials(name, tmp_path, seed=0), 100 if name == "record" else 500)
    assert [(data, error) for data, error in results if error] == []
