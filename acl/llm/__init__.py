"""Language models from GGUF files and safetensors folders. See docs/language-models.md.

This package is a program on acl's public names alone.
"""

try:
    from acl.llm._model import Model, load
    from acl.llm._tokenizer import Tokenizer
except ModuleNotFoundError as error:
    from acl import UnsupportedConfigError

    raise UnsupportedConfigError(
        f"language models need the package {error.name}; pip install 'acl-runtime[llm]'"
    ) from error

__all__ = ["Model", "Tokenizer", "load"]
