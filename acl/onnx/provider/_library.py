"""What a program needs in order to register the provider."""

from importlib.util import find_spec
from pathlib import Path

from acl.core import UnsupportedConfigError


def get_ep_name() -> str:
    """The provider's name, as in `providers=[...]` and an `OrtEpDevice`'s `ep_name`."""
    return "OpenCLExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all the providers in the library."""
    return [get_ep_name()]


def get_library_path() -> str:
    """The file to give `onnxruntime.register_execution_provider_library`."""
    package = find_spec("acl._bindings")
    reason = "it is built at installation; install acl with pip"
    if package is not None and package.origin is not None:
        native = Path(package.origin).with_name("native")
        if (library := native / "lib" / "libaclprovider.so").is_file():
            return str(library)
        if (note := native / "missing.txt").is_file():
            reason = f"at installation {note.read_text(encoding='utf-8').strip()}"
    raise UnsupportedConfigError(f"the provider's library is missing, because {reason}")
