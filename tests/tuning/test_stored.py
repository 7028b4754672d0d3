"""The files in stored/ were written by a release that tuned only products. They must open whole."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import acl
import mlgo
from acl import TensorDescriptor, tuning

STORED = Path(__file__).with_name("stored")
ROOT = Path(__file__).parents[2]


def test_a_file_of_version_2_is_obeyed_and_written_back_as_it_was():
    path = STORED / "version-2.mlgo"
    assert mlgo.dumps(mlgo.load(path)) == path.read_text()
    with acl.create_context(kernel_config_file=path, ip_target="cpu-avx2") as ctx:
        gemm = acl.Gemm(ctx, TensorDescriptor((24, 64), "f32"), TensorDescriptor((64, 20), "f32"))
        assert (str(gemm.config), gemm.config_source) == ("native [m0=8, n0=4, k0=1]", "file")


def test_a_record_of_version_1_is_read_and_copied_line_for_line(tmp_path):
    path = STORED / "version-1.jsonl"
    tuning.Record(tmp_path / "copy").merge(path)
    header, _, *measurements = path.read_text().splitlines()
    copied = (tmp_path / "copy").read_text().splitlines()
    assert (copied[0], copied[2:]) == (header, measurements)
    (result,) = tuning.refit(path)
    assert result.outcomes[0].candidates == len({json.loads(each)["config"] for each in measurements})


def test_a_record_of_version_1_takes_other_kinds_and_loses_nothing(tmp_path):
    path = Path(shutil.copy(STORED / "version-1.jsonl", tmp_path))
    record, before = tuning.Record(path), path.read_text()
    sample = tuning.Sample("reduce", "outer=2 length=9 inner=1")
    record.add([tuning.Measurement(record.boards[0].key, sample, "rows []", "heat", 1e-5)])
    assert path.read_text().startswith(before + '{"format": "acl-tuning-record", "version": 2}\n')
    assert tuning.Record(path).measurements() == record.measurements()


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/records/*.gz")), ids=lambda path: path.name)
def test_the_records_behind_the_shipped_trees_open_whole(tmp_path, path):
    (tmp_path / "record").write_bytes(text := gzip.decompress(path.read_bytes()))
    assert len(tuning.Record(tmp_path / "record")) == text.count(b'"heat"')


def test_remembered_tuning_is_still_found(cpu, tmp_path, monkeypatch):
    shutil.copytree(STORED / "tuned", tmp_path / "tuned")
    identity = {"name": "A CPU", "platform": "A platform", "version": "OpenCL 3.0", "driver": "1.0"}
    describe = acl.runtime._compile.describe
    monkeypatch.setattr(
        "acl.runtime._compile.describe", lambda each: replace(describe(each), compute_units=2, **identity)
    )
    with acl.create_context(cache_dir=tmp_path) as ctx:
        found = [
            acl.Gemm(ctx, TensorDescriptor((24, 64), "f32"), TensorDescriptor((64, 20), "f32")),
            acl.Gemm(
                *(ctx, TensorDescriptor((5, 7), "f16"), TensorDescriptor((7, 9), "f16", (2, 14))),
                constant_rhs=True,
            ),
            acl.Gemm(
                ctx, TensorDescriptor((3, 6, 8), "f32", (192, 4, 24)), TensorDescriptor((3, 8, 4), "f32")
            ),
        ]
        assert {each.config_source for each in found} == {"tuned"}
        remembered = [json.loads(each.read_text())["config"] for each in (STORED / "tuned").iterdir()]
        assert sorted(str(each.config) for each in found) == sorted(remembered)
