"""The files that a model is made of."""

import os

import onnx
import pytest
from onnx.external_data_helper import set_external_data

from acl.onnx import ModelError
from acl.onnx._reader import files_of
from tests.onnx.support import assert_agrees, model, noise


def test_every_file_that_a_model_names_is_listed_once_and_none_is_read(tmp_path):
    text = """(bool c) => (float[] y) { k = Constant<value = float[1] {1}>()
        y = If(c) <then_branch = a () => (float[] t) { t = Constant<value = float[1] {2}>() },
            else_branch = b () => (float[] t) { t = Add(u, w) }> }"""
    source = model(text, u=noise(1), w=noise(1), unused=noise(1), inside=noise(1))
    constant, choice = source.graph.node
    tensors = [constant.attribute[0].t, choice.attribute[0].g.node[0].attribute[0].t]
    tensors += source.graph.initializer[:3]
    names = ["attribute", "sub/branch", "weights", "weights", "unused"]
    for tensor, name in zip(tensors, names, strict=True):
        tensor.raw_data = b""
        set_external_data(tensor, name)
    (path := tmp_path / "m.onnx").write_bytes(source.SerializeToString())
    assert files_of(path) == [path, *(tmp_path / name for name in dict.fromkeys(names))]


def linked_model(root, folder, file, data):
    """Links in `folder`, to a model and its data that lie at these places."""
    (folder := root / folder).mkdir(parents=True)
    source = model("(float[4] x) => (float[4] y) { y = Add(x, w) }", w=noise(4))
    onnx.save(source, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name, place in ("m.onnx", root / file), ("m.data", root / data):
        if place != folder / name:
            place.parent.mkdir(parents=True, exist_ok=True)
            (folder / name).rename(place)
            (folder / name).symlink_to(os.path.relpath(place, folder))
    return folder / "m.onnx"


@pytest.mark.parametrize("folder", ["repo/snapshots/0123", "repo/snapshots/0123/onnx"])
@pytest.mark.parametrize(
    ("file", "data"),
    [
        ("repo/blobs/1f00", "repo/blobs/c400"),
        ("repo/blobs/1f/1f00", "repo/blobs/c4/c400"),
        ("repo/blobs/1f00", "blobs/c4/c400"),
    ],
)
def test_a_model_in_a_hub_cache_loads(load, tmp_path, folder, file, data):
    session = load(linked_model(tmp_path, folder, file, data))
    assert_agrees(session.run(None, {"x": noise(4)}), [2 * noise(4)])


@pytest.mark.parametrize(
    ("folder", "file", "data"),
    [
        ("repo/snapshots/0123", "repo/blobs/1f00", "repo/private"),
        ("repo/snapshots/0123", "repo/blobs/1f00", "other/blobs/c400"),
        ("repo/snapshots/0123", "repo/snapshots/0123/m.onnx", "repo/blobs/c400"),
        ("repo/models/0123", "repo/blobs/1f/1f00", "repo/blobs/c4/c400"),
    ],
)
def test_other_links_out_of_its_folder_are_refused(load, tmp_path, folder, file, data):
    with pytest.raises(ModelError, match="only from the model's own folder"):
        load(linked_model(tmp_path, folder, file, data))


def test_a_folder_of_blobs_that_is_itself_a_link_opens_nothing_up(load, tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/blobs").symlink_to(tmp_path)
    with pytest.raises(ModelError, match="only from the model's own folder"):
        load(linked_model(tmp_path, "repo/snapshots/0123", "repo/blobs/a/1f00", "repo/blobs/private/key"))
