"""Samples of the other kinds: their lists, their check, and the peers' versions of them."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import acl
from acl.benchmark import OURS, PeerName, measure, open_peers, read_list
from acl.benchmark._timing import Contender
from acl.kernels._registry import KINDS
from acl.samples import TABLE, Expected, Sample, random_inputs, small_samples, tolerance_of

OTHERS = [*KINDS][1:]
SMALL = [each for kind in OTHERS for each in small_samples(kind, "f32")]
HELD_OUT = Path(acl.benchmark.__file__).with_name("held-out-kernel-shapes.csv")


def test_every_form_has_a_small_sample():
    assert {(each.kind, each.form) for each in SMALL} == {
        (k, form) for k in OTHERS for form in TABLE[k].forms
    }


def test_the_held_out_list_covers_every_kind_and_shares_no_sample():
    built_in, held_out = (read_list(path, [], OTHERS) for path in (None, HELD_OUT))
    assert {each.kind for each in built_in} == {each.kind for each in held_out} == {*OTHERS}
    assert not {*built_in} & {*held_out}


@pytest.mark.parametrize("sample", SMALL, ids=str)
def test_onnxruntime_agrees_with_the_reference(ctx, sample):
    (peer,), inputs = open_peers(ctx.device, [PeerName.ONNXRUNTIME]), random_inputs(sample)
    (contender,) = peer.sample_contenders(sample, inputs).values()
    contender.call()
    assert Expected(sample, inputs).error(contender.read()) < tolerance_of(sample)


@pytest.mark.parametrize("sample", SMALL, ids=str)
def test_pytorch_agrees_with_the_reference(sample):
    torch, inputs = pytest.importorskip("torch"), random_inputs(sample)
    call = sample.definition.torch(torch, *map(torch.from_numpy, inputs))[0]
    assert Expected(sample, inputs).error(call().numpy()) < tolerance_of(sample)


def test_a_wrong_peer_is_named_and_has_no_ratio(ctx):
    sample = Sample("copy", "rows=1 columns=131")
    faulty = Contender(lambda: None, lambda: None, lambda: np.zeros((1, 131)))
    peer = SimpleNamespace(description="", sample_contenders=lambda *_: {"faulty": faulty})
    result = measure(ctx, sample, peers=[peer], seconds=0.001)
    assert result.sides[OURS].correct
    assert result.ratio(OURS, "faulty") is None
    assert [each.split(" (")[0] for each in result.failures] == ["faulty gave a wrong result"]


def test_a_large_result_is_checked_at_its_corners():
    sample = Sample("copy", "rows=1000 columns=900 transposed=1")
    (x,) = inputs = random_inputs(sample)
    expected, result = Expected(sample, inputs), x.T.copy()
    assert expected.error(result) == 0
    result[-1, -1] += 1
    assert expected.error(result) > 0.1


def test_a_sample_that_is_too_large_fails_alone(ctx):
    result = measure(ctx, replace(SMALL[0], features="heads=1000000 queries=1000000 keys=1 size=64"))
    assert not result.sides
    assert len(result.failures) == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("sort,,rows=1", "kind is 'sort'"),
        ("copy,twist,rows=1 columns=1", "form is 'twist'"),
        ("copy,,rows=1", "copy needs columns"),
        ("copy,,rows=1 columns=0", "columns is 0"),
        ("copy,,rows=1 columns=1 depth=2", "no feature 'depth'"),
        ("copy,,rows=1 columns=many", "whole number"),
        ("attention,,heads=3 queries=1 keys=1 size=8 sharing=2", "not a multiple of 2"),
        ("gemm,,m=1 n=1 k=1", "columns m, n and k"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row, cause):
    (tmp_path / "s.csv").write_text(f"kind,form,features\n{row}\n")
    with pytest.raises(acl.InvalidArgumentError, match=f"s.csv:2: .*{cause}"):
        read_list(tmp_path / "s.csv", [])
