import dataclasses

import pytest

import acl
from acl.fusion import _traces


@pytest.fixture(scope="session")
def obeying(cache_folder, tmp_path_factory):
    """Makes contexts whose heuristics file gives one config to every product."""

    def create(leaf):
        types = list(enumerate(("f32", "f16", "bf16")))
        lines = ["<header>", "gemm-version, [2,0,0]", "ip-type, gpu", "</header>", "<heuristics-table>"]
        lines += [f"{i}, gpu, 1, {t}, best-performance, static, gemm-config, [m,n,k,b]" for i, t in types]
        lines.append("</heuristics-table>")
        lines += [f"<heuristic, {i}>\nl, 0, gemm-config, {leaf}\n</heuristic>" for i, _ in types]
        file = tmp_path_factory.mktemp("heuristics") / "one.mlgo"
        file.write_text("\n".join(lines))
        return acl.create_context(kernel_config_file=file, ip_target="gpu")

    return create


@pytest.fixture(scope="session")
def create_quick(ctx, obeying):
    """Makes contexts that on a CPU multiply with the family that compiles soonest."""
    return lambda: obeying("native []") if ctx.device.is_cpu else acl.create_context()


@pytest.fixture(scope="session")
def quick(create_quick):
    with create_quick() as context:
        yield context


@pytest.fixture
def fresh(create_quick):
    """A context of the test's own, to count or close."""
    with create_quick() as context:
        yield context


@pytest.fixture(scope="session")
def gpu(create_quick):
    """A context whose kernels have a GPU's geometry, with work-groups and barriers, even on a CPU."""
    with create_quick() as context:
        if context.device.is_cpu:
            context._engine.info = dataclasses.replace(
                context.device, is_cpu=False, vendor="", max_work_group_size=256
            )
        yield context


@pytest.fixture(scope="session", params=["quick", "gpu"], ids=["as-is", "gpu-geometry"])
def either(request, ctx):
    if request.param == "gpu" and not ctx.device.is_cpu:
        pytest.skip("the device is a GPU already")
    return request.getfixturevalue(request.param)


@pytest.fixture
def traces(monkeypatch):
    """The fused functions that are traced during the test, once for each time."""
    seen, trace = [], _traces.Trace
    monkeypatch.setattr(
        _traces, "Trace", lambda function, *rest: seen.append(function) or trace(function, *rest)
    )
    return seen
