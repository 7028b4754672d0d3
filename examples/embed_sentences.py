"""Embed sentences with all-MiniLM-L6-v2, and print how like the first each of the others is.

    python examples/embed_sentences.py "A cat sleeps on the sofa." "The kitten is napping." "Prices rose."

It downloads the model (90 MB), which needs the extra: pip install '.[examples]'.
"""

import argparse
import sys
from typing import Any

import numpy as np

import acl

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256  # that the model was made for; longer sentences are cut
SENTENCES = [
    "A man is playing a guitar on stage.",
    "A musician performs at a concert.",
    "The matrix is multiplied one tile at a time, so that each fits in the cache.",
    "It rained.",
]


def download(name: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(REPOSITORY, name)


def tokenize(sentences: list[str]) -> dict[str, Any]:
    """Padded to a multiple of 16 tokens, since the model is planned once for each shape."""
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(download("tokenizer.json")).compile()
    padding, truncation = Padding(pad_to_multiple_of=16), Truncation(MOST_TOKENS)
    encodings = tokenizer.encode_batch(sentences, padding=padding, truncation=truncation)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(x, field) for x in encodings], np.int64) for name, field in fields.items()
    }


def embed(session: Any, inputs: dict[str, Any]) -> Any:
    """The mean of each sentence's tokens, scaled to length 1."""
    (tokens,) = session.run(None, inputs)
    total = np.sum(tokens * inputs["attention_mask"][..., None], axis=1)
    return total / np.linalg.norm(total, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    parser.add_argument("--precision", choices=("f32", "f16"), default="f32")
    arguments = parser.parse_args()
    try:
        inputs = tokenize(arguments.sentences)
        session = acl.onnx.Session(download("onnx/model.onnx"), precision=arguments.precision)
        print(f"On {session.context.device.name}. The first run compiles kernels.", file=sys.stderr)
        vectors = embed(session, inputs)
    except ImportError as error:
        sys.exit(f"{error}; run: pip install '.[examples]'")
    except (OSError, acl.AclError) as error:
        sys.exit(f"cannot embed: {error}")
    for sentence, similarity in zip(arguments.sentences, vectors @ vectors[0], strict=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
