"""The wheel: built from the source archive in one place, and used in another."""

import os
import shlex
import shutil
import sys
import sysconfig
import tarfile
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
from c_abi.toolchain import ROOT, bare_environment, config, lacking, run, tool

SOURCES = "acl mlgo bindings include pyproject.toml setup.py MANIFEST.in README.md LICENSE"
NATIVE = "acl/_bindings/native"


def backend(hook, source, output, **environment):
    call = f"from setuptools import build_meta; build_meta.{hook}({str(output)!r})"
    run(sys.executable, "-c", call, cwd=source, env=os.environ | environment)
    (built,) = output.iterdir()
    return built


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    if not any(int(each.version.split(".")[0]) >= 77 for each in distributions(name="setuptools")):
        lacking("setuptools 77")
    source = tmp_path_factory.mktemp("source")
    for name in SOURCES.split():
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    return backend("build_sdist", source, tmp_path_factory.mktemp("sdist"))


def build_wheel(archive, folder, **environment):
    with tarfile.open(archive) as files:
        assert not [name for name in files.getnames() if "/native/" in name]
    run(tool("tar"), "xf", archive, "-C", folder)
    (source,) = folder.iterdir()
    wheel = backend("build_wheel", source, folder / "dist", **environment)
    shutil.rmtree(source)
    return wheel


@pytest.fixture(scope="module")
def wheel(archive, tmp_path_factory):
    tool("cc")
    return build_wheel(archive, tmp_path_factory.mktemp("wheel"))


def dependencies():
    return [each for each in sys.path if each and Path(each).resolve() not in (ROOT, ROOT / "tests")]


def install(wheel, prefix, *options):
    """A virtual environment with the wheel, which borrows this one's other packages but not its acl."""
    run(sys.executable, "-m", "venv", "--without-pip", *options, prefix)
    packages = prefix / "lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
    zipfile.ZipFile(wheel).extractall(packages)
    (packages / "borrowed.pth").write_text("\n".join(dependencies()), encoding="utf-8")
    return packages


def acl_config(prefix, *arguments, **options):
    command = prefix / "bin/python", "-m", "acl", "config", *arguments
    return run(*command, cwd=prefix, env=bare_environment(), **options)


def build_example(packages, folder):
    native = packages / NATIVE
    flags = f"-I{native}/include", f"-L{native}/lib", f"-Wl,-rpath,{native}/lib", "-laclcompute"
    run("cc", ROOT / "examples/c/gemm.c", *flags, "-o", folder / "gemm")
    return folder / "gemm"


def test_the_wheel_is_whole_and_names_no_folder_of_its_build(wheel, headers):
    assert f"-cp{sysconfig.get_config_var('py_version_nodot')}-" in wheel.name
    files = zipfile.ZipFile(wheel)
    names = set(files.namelist())
    wanted = {f"{NATIVE}/include/{name}" for name in headers.names}
    wanted |= {
        f"{NATIVE}/lib/pkgconfig/aclcompute.pc",
        f"{NATIVE}/lib/cmake/AclCompute/AclComputeConfig.cmake",
    }
    for path in (*(ROOT / "acl").rglob("*.*"), *(ROOT / "mlgo").rglob("*.*")):
        if path.suffix in (".py", ".cl", ".mlgo", ".csv", ".c", ".h"):
            wanted.add(path.relative_to(ROOT).as_posix())
    assert wanted - names == set()
    for name in names:
        if name.startswith(NATIVE):
            assert os.fsencode(wheel.parents[1]) not in files.read(name), name
            assert os.fsencode(Path(sys.executable).parent) not in files.read(name), name


@pytest.mark.parametrize("python", ["--symlinks", "--copies"])
def test_it_finds_the_environment_that_it_was_installed_in(wheel, tmp_path, python):
    prefix = tmp_path / "other place"
    packages = install(wheel, prefix, python)
    flags = shlex.split(acl_config(prefix, "--cflags", "--libs").stdout)
    assert flags[0] == f"-I{packages / NATIVE}/include"
    run("cc", ROOT / "examples/c/gemm.c", *flags, "-o", tmp_path / "gemm")
    (packages / "witness.pth").write_text("import sys; print(sys.prefix, file=sys.stderr)")
    result = run(tmp_path / "gemm", cwd="/", env=bare_environment())
    assert result.stdout.endswith("result: correct\n")
    assert set(result.stderr.splitlines()) == {str(prefix)}


def test_onnxruntime_loads_the_provider_from_it(wheel, tmp_path):
    packages = install(wheel, tmp_path / "other place")
    use = """if True:
        import numpy, onnx, onnxruntime
        from acl.onnx import provider
        onnxruntime.register_execution_provider_library("acl", provider.get_library_path())
        text = '<ir_version: 10, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Neg(x) }'
        source = onnx.parser.parse_model(text).SerializeToString()
        session = onnxruntime.InferenceSession(source, providers=provider.get_ep_names(), enable_fallback=0)
        print(provider.get_library_path(), *session.run(None, {"x": numpy.ones(2, "f")}))
    """
    python, environment = tmp_path / "other place/bin/python", bare_environment(ORT_DISABLE_TELEMETRY="1")
    result = run(python, "-c", use, cwd=tmp_path, env=environment)
    assert (result.stdout, result.stderr) == (f"{packages / NATIVE}/lib/libaclprovider.so [-1. -1.]\n", "")


def test_in_a_plain_folder_it_takes_the_python_on_path(wheel, tmp_path):
    packages = install(wheel, tmp_path / "venv")
    for name in ("acl", "mlgo"):
        shutil.move(packages / name, tmp_path / "target" / name)
    gemm = build_example(tmp_path / "target", tmp_path)
    result = run(gemm, env=bare_environment(PATH=str(tmp_path / "venv/bin")))
    assert result.stdout.endswith("result: correct\n")


def test_a_broken_installation_says_why(wheel, tmp_path):
    packages = install(wheel, tmp_path / "venv")
    gemm = build_example(packages, tmp_path)

    def complaint():
        result = run(gemm, env=bare_environment(), check=False)
        assert result.returncode == 1
        assert result.stderr.startswith("AclRuntimeError: libaclcompute could not start: ")
        return result.stderr

    (packages / "acl/_bindings/entries/_pack.py").unlink()
    assert "AclCreateTensorPack is in the headers, but has no entry point" in complaint()
    with (packages / NATIVE / "declarations.py").open("a") as file:
        file.write("digest = b'another'\n")
    assert "of another build" in complaint()
    (packages / "borrowed.pth").unlink()
    assert "No module named" in complaint()
    shutil.rmtree(tmp_path / "venv/bin")
    assert f"{tmp_path}/venv/bin/python, does not exist" in complaint()


def test_without_a_compiler_python_still_works(archive, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "empty").mkdir()
    wheel = build_wheel(archive, tmp_path / "build", PATH=str(tmp_path / "empty"), CC="no-such-cc")
    install(wheel, tmp_path / "venv")
    result = acl_config(tmp_path / "venv", "--cflags", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "there was no C compiler (no-such-cc)" in result.stderr
    use = "import acl; print(acl.create_context().tensor([1, 2]).numpy().sum())"
    assert run(tmp_path / "venv/bin/python", "-c", use, cwd=tmp_path, env=bare_environment()).stdout == "3\n"


def test_acl_config_prints_a_table_or_what_was_asked():
    table = run(sys.executable, "-m", "acl", "config").stdout
    assert [line.split()[0] for line in table.splitlines()] == [name.replace("_", "-") for name in config()]
    assert run(sys.executable, "-m", "acl", "config", "--lib-dir").stdout == f"{config()['lib_dir']}\n"
