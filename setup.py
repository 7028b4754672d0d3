"""The part of the build that pyproject.toml cannot state: the C library, and where its Python half goes."""

import logging
import sys
import warnings
from pathlib import Path

from setuptools import Command, Distribution, find_namespace_packages, setup
from setuptools.command.build import build

sys.path.insert(0, str(Path(__file__).resolve().parent))
from bindings.builder import _library

# Every editable install with a package_dir gets this caution, and pip shows it even when quiet.
warnings.filterwarnings("ignore", "Editable installation")


class BuildLibrary(Command):
    description = "build libaclcompute.so, if this machine can"
    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = ""

    def finalize_options(self) -> None:
        self.build_lib = self.get_finalized_command("build").build_lib

    def run(self) -> None:
        if reason := _library.build(
            self._native, self.distribution.get_version(), editable=self.editable_mode
        ):
            self.announce(f"installing without the C library: {reason}", logging.WARNING)

    def get_outputs(self) -> list[str]:
        return list(self._files())

    def get_output_mapping(self) -> dict[str, str]:
        return self._files() if self.editable_mode else {}

    @property
    def _installed(self) -> Path:
        return Path(self.build_lib, "acl", "_bindings", "native")

    @property
    def _native(self) -> Path:
        return _library.IN_PLACE if self.editable_mode else self._installed

    def _files(self) -> dict[str, str]:
        files = [path for path in self._native.rglob("*") if path.is_file()]
        return {str(self._installed / path.relative_to(self._native)): str(path) for path in files}


class Build(build):
    sub_commands = [*build.sub_commands, ("build_library", None)]  # noqa: RUF012


class NativeDistribution(Distribution):
    """The library is for one platform and one version of Python, and the wheel's tag must say so."""

    def has_ext_modules(self) -> bool:
        return True


setup(
    packages=[
        *find_namespace_packages(include=["acl", "acl.*", "mlgo", "mlgo.*"], exclude=["*.__pycache__"]),
        "acl._bindings",
        "acl._bindings.entries",
    ],
    package_dir={"acl._bindings": "bindings/python"},
    cmdclass={"build": Build, "build_library": BuildLibrary},
    distclass=NativeDistribution,
)
