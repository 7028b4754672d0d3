"""--dtype q4_0, which turns a list of products into products with quantised weights."""

import pytest

import mlgo


@pytest.fixture
def shapes(tmp_path):
    (tmp_path / "s.csv").write_text("m,n,k,type\n3,43,100,\n5,5,5,f32\n")
    return tmp_path / "s.csv"


def test_bench_takes_the_rows_with_no_type(run, shapes):
    result = run(f"bench --shapes {shapes} --dtype q4_0 --no-peers --seconds 0.001 --json")
    assert result.stdout.count("rows=3 columns=43 depth=128 bits=4") == 2
    assert "quantized-" in result.stdout


@pytest.mark.slow
def test_tune_fits_trees_of_their_own(run, shapes, tmp_path):
    run(f"tune --shapes {shapes} --dtype q4_0 --budget 30 -o q.mlgo")
    assert {each.kind for each in mlgo.load(tmp_path / "q.mlgo").trees} == {"quantized-config"}
