import gc

import pytest


@pytest.fixture(scope="session")
def discrete(create_discrete):
    with create_discrete() as context:
        yield context


@pytest.fixture(scope="session", params=["ctx", "discrete"], ids=["as-is", "discrete"])
def each(request):
    """The shared context, and then one with discrete memory."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def no_collector():
    """Only reference counts free objects, so that a cycle shows as a leak."""
    gc.disable()
    yield
    gc.enable()
