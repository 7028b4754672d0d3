import os

import pytest
from hypothesis import settings

import acl

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# PoCL compiles each kernel once for its binary and once more for its launch size, unless told not to.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """One program cache for all workers, away from the user's own unless ACL_CACHE_DIR names one."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return os.environ.setdefault("ACL_CACHE_DIR", str(shared / "acl-cache"))


@pytest.fixture(scope="session")
def ctx(cache_folder):
    """A context on the best device, shared by tests that neither close it nor count its children."""
    with acl.create_context() as context:
        yield context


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
            patch.setattr("acl.runtime._engine.probe", lambda compiler, stream: 0)
            return acl.create_context(**options)

    return create


@pytest.fixture
def unchained(monkeypatch):
    """For tests that count programs or bytes, which a chain of kernels would change."""
    monkeypatch.setattr("acl.compiler._chains._MOST_STAGES", 1)


@pytest.fixture(autouse=True)
def no_slow_builds(caplog):
    """A kernel that calls a built-in which the table for PoCL lacks would still work, so only this tells."""
    yield
    assert not [each.message for each in caplog.get_records("call") if "whole header" in each.message]
