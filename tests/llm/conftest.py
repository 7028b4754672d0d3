import pytest
from llm.tiny import write_folder

import acl


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def model(ctx, folder):
    with acl.llm.load(folder, context=ctx) as loaded:
        yield loaded
