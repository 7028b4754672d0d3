"""The files that a model is made of."""

from onnx.external_data_helper import set_external_data

from acl.onnx._reader import files_of
from tests.onnx.support import model, noise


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
