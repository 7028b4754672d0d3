import pytest

import acl
from benchmarks import networks


@pytest.fixture
def load(ctx):
    return lambda source, **options: acl.onnx.Session(source, **{"context": ctx, **options})


@pytest.fixture(scope="session")
def bert():
    """Two layers of MiniLM's width, and a vocabulary of 100."""
    return networks.export_bert(networks.bert_weights(layers=2, words=100, positions=32))
