import json
from dataclasses import replace

import pytest
from tuning.simulation import BOARD, built_in, heat

import acl
from acl import tuning
from acl.tuning import Problem, Record

PROBLEM = Problem(64, 48, 32, 3, "f16", trans_b=True, align=4)


def written(path, times, board=BOARD):
    measurements = heat(PROBLEM, {built_in(PROBLEM): 2.0} | times, board, device_seconds=0.5, samples=3)
    Record(path).add([board, *measurements])
    return measurements


def test_a_record_reads_back_and_grows(tmp_path):
    both = written(tmp_path / "r", {"tiled []": 1.0}) + written(tmp_path / "r", {"skinny []": 1.5})
    record = Record(tmp_path / "r")
    assert (record.boards, record.measurements()) == ((BOARD,), both)


def test_merging_keeps_devices_apart_and_adds_nothing_twice(tmp_path):
    other = tuning.Board(replace(BOARD.info, driver="newer"))
    written(tmp_path / "a", {"native []": 1.0, "skinny []": 1.5})
    written(tmp_path / "b", {"native []": 1.5, "skinny []": 1.0}, other)
    for _ in range(2):
        Record(tmp_path / "a").merge(tmp_path / "b")
    assert len(Record(tmp_path / "a")) == 6
    winners = {each.board: each.outcomes[0].after.config.split()[0] for each in tuning.refit(tmp_path / "a")}
    assert winners == {BOARD: "native", other: "skinny"}


def test_records_can_be_joined_as_text(tmp_path):
    both = written(tmp_path / "a", {}) + written(tmp_path / "b", {})
    (tmp_path / "c").write_text((tmp_path / "a").read_text() + (tmp_path / "b").read_text())
    assert Record(tmp_path / "c").measurements() == both


def test_unknown_families_fields_and_keys_are_kept_and_passed_over(tmp_path):
    path = tmp_path / "r"
    written(path, {"quantum [qubits=9]": 0.1, "tiled [warp_drive=1]": 0.1, "native [m0=2]": 1.0})
    path.write_text(
        path.read_text().replace('"heat"', '"joules": 3, "heat"').replace('"name"', '"x": 1, "name"')
    )
    assert len(Record(path)) == 4
    assert tuning.refit(path)[0].outcomes[0].after.config == "native [m0=2, n0=4, k0=4]"


def test_a_line_cut_short_costs_only_itself(tmp_path):
    path = tmp_path / "r"
    first = written(path, {"tiled []": 1.0})
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.warns(acl.AclWarning, match="r:4: skipped"):
        second = written(path, {})
    with pytest.warns(acl.AclWarning):
        assert Record(path).measurements() == first[:1] + second


@pytest.mark.parametrize("seconds", ["0", "-1", "NaN", '"fast"', "null", "[]", "1e308", "9" * 20])
def test_a_time_that_cannot_be_is_skipped(tmp_path, seconds):
    path = tmp_path / "r"
    written(path, {"tiled []": 1.25})
    path.write_text(path.read_text().replace("1.25", seconds))
    with pytest.warns(acl.AclWarning):
        assert len(Record(path)) == 1


@pytest.mark.parametrize(
    "fact", [{"name": 5}, {"is_cpu": "yes"}, {"compute_units": 0}, {"local_memory": 0.5}, {"extensions": [1]}]
)
def test_a_device_that_cannot_be_is_skipped(tmp_path, fact):
    path = tmp_path / "r"
    written(path, {})
    header, device, _ = path.read_text().splitlines()
    path.write_text(f"{header}\n{json.dumps({'info': json.loads(device)['info'] | fact})}\n")
    with pytest.warns(acl.AclWarning, match="r:2: skipped"):
        assert Record(path).boards == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [("m,n,k\n1,2,3\n", "not a record"), ('{"format": "acl-tuning-record", "version": 3}\n', "version 3")],
)
def test_another_file_is_refused(tmp_path, text, message):
    (tmp_path / "r").write_text(text)
    with pytest.raises(acl.InvalidArgumentError, match=message):
        Record(tmp_path / "r")
