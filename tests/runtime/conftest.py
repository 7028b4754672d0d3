import gc

import pytest

import acl


@pytest.fixture
def fresh():
    """A context of the test's own, to count or close."""
    with acl.create_context() as context:
        yield context


@pytest.fixture(scope="session")
def create_discrete(cache_folder):
    """Makes contexts that share no memory with the host, whatever their device could do."""

    def create(**options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("acl.cl._engine.probe", lambda compiler, stream: 0)
            return acl.create_context(**options)

    return create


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
