"""Multiply MiniLM's word embeddings by its feed-forward weights, in f32 and f16, and compare with float64.

    python examples/minilm_gemm.py                       # downloads the model, 90 MB
    python examples/minilm_gemm.py --save minilm.npz     # and keeps just the tensors that it needs
    python examples/minilm_gemm.py --model minilm.npz    # or a folder with model.safetensors; no network

Downloading, and reading a folder, need the extra: pip install '.[examples]'.
"""

import argparse
import sys
import zipfile
from pathlib import Path

import numpy as np
import numpy.typing as npt

import acl

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDINGS = "embeddings.word_embeddings.weight"
UP = "encoder.layer.0.intermediate.dense.weight"
DOWN = "encoder.layer.0.output.dense.weight"
WORDS = slice(2000, 2000 + 4096)  # the vocabulary's commonest words follow its symbols
TOLERANCES = {"float32": 1e-5, "float16": 1e-3}

Weights = dict[str, npt.NDArray[np.float32]]


def load(model: Path | None) -> Weights:
    if model is not None and model.suffix == ".npz":
        with np.load(model) as archive:
            return {name: archive[name] for name in (EMBEDDINGS, UP, DOWN)}

    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError, safe_open

    path = model or Path(hf_hub_download(MODEL, "model.safetensors"))
    try:
        with safe_open(path / "model.safetensors" if path.is_dir() else path, "numpy") as file:
            return {
                EMBEDDINGS: file.get_tensor(EMBEDDINGS)[WORDS],
                UP: file.get_tensor(UP),
                DOWN: file.get_tensor(DOWN),
            }
    except SafetensorError as error:
        raise ValueError(error) from error


def feed_forward(ctx: acl.ClContext | acl.CpuContext, weights: Weights, dtype: str) -> bool:
    """Run both products of the block. Return whether each agrees with float64 NumPy on the same inputs."""
    agrees = True
    x = ctx.tensor(weights[EMBEDDINGS], dtype)
    for label, name in (("up", UP), ("down", DOWN)):
        w = ctx.tensor(weights[name], dtype).T  # PyTorch stores (outputs, inputs); the view costs nothing
        product = acl.Gemm(ctx, x.descriptor, w.descriptor, constant_rhs=True)
        y = product(x, w)

        expected = x.numpy().astype(np.float64) @ w.numpy().astype(np.float64)
        error = np.linalg.norm(y.numpy() - expected) / np.linalg.norm(expected)
        verdict = "ok" if error < TOLERANCES[dtype] else "WRONG"
        print(f"{dtype} {label:4} {x.shape} @ {w.shape}  error {error:.1e} {verdict}  {product.config}")
        agrees &= verdict == "ok"
        x = y
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, help="a folder with model.safetensors, or an .npz from --save")
    parser.add_argument("--save", type=Path, metavar="FILE.npz", help="save the tensors that are used")
    parser.add_argument("--device", help="an index from 'acl devices', gpu, cpu or part of a name")
    arguments = parser.parse_args()

    try:
        weights = load(arguments.model)
    except ImportError as error:
        sys.exit(f"{error}; run: pip install '.[examples]'")
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        sys.exit(f"cannot load {arguments.model or MODEL}: {error}")

    try:
        if arguments.save:
            np.savez(arguments.save, **weights)
        with acl.create_context(device=arguments.device) as ctx:
            print(f"Device: {ctx.device.name}")
            verdicts = [feed_forward(ctx, weights, dtype) for dtype in TOLERANCES]
    except (acl.AclError, OSError) as error:
        sys.exit(str(error))
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
