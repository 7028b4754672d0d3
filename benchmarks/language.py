"""Times language models.

    python -m benchmarks.language FILE.gguf ...          beside llama.cpp, if llama-cpp-python is installed
    python -m benchmarks.language llama-3.2-1b:F16 llama-2-7b:Q4_0

A name from SIZES stands for a model of those sizes with seeded weights. In F16 on an NVIDIA GPU, its prompt
is timed beside PyTorch replayed from a CUDA graph. Build llama-cpp-python from source, to use the CPU's own
instructions. Both sides start from an empty cache, and acl's times include picking each token.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np

import acl
from acl.benchmark._timing import Contender, time_in_turn
from benchmarks.gguf_files import Type, save

# Layers, width, hidden width, heads, key heads, vocabulary, and whether the output is the embeddings.
SIZES = {
    "llama-3.2-1b": (16, 2048, 8192, 32, 8, 128256, True),
    "llama-2-7b": (32, 4096, 11008, 32, 32, 32000, False),
}
_TOKENS = 128
_FIRST_TOKEN = """
import sys, acl
model = acl.llm.load(sys.argv[1])
tokens = model.generate(model.tokenizer.encode("Once upon a time"), 128, stop=())
print(next(tokens), flush=True)
list(tokens)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])  # getrusage would count the parent's
"""


def write_seeded(file: Path, name: str, type: Any) -> None:
    layers, width, hidden, heads, key_heads, vocabulary, is_tied = SIZES[name]
    writer, random = gguf.GGUFWriter(file, "llama"), np.random.default_rng(0)
    numbers = {"block_count": layers, "embedding_length": width, "feed_forward_length": hidden}
    numbers |= {"attention.head_count": heads, "attention.head_count_kv": key_heads, "context_length": 4096}
    for key, value in numbers.items():
        writer.add_uint32(f"llama.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    made: dict[tuple[int, int], Any] = {}

    def add(name: str, rows: int, columns: int) -> None:
        if (rows, columns) not in made:  # 509 rows, repeated
            some = gguf.quants.quantize(
                random.standard_normal((509, columns), np.float32) / columns**0.5, type
            )
            made[rows, columns] = np.resize(some, (rows, some.shape[1]))
        writer.add_tensor(f"{name}.weight", made[rows, columns], raw_dtype=type)

    keys, norms = width // heads * key_heads, ["output_norm"]
    for each in ("token_embd", "output")[: 2 - is_tied]:
        add(each, vocabulary, width)
    for layer in range(layers):
        shapes = {"attn_q": width, "attn_k": keys, "attn_v": keys, "attn_output": width}
        for each, rows in (shapes | {"ffn_gate": hidden, "ffn_up": hidden}).items():
            add(f"blk.{layer}.{each}", rows, width)
        add(f"blk.{layer}.ffn_down", width, hidden)
        norms += f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"
    for each in norms:
        writer.add_tensor(f"{each}.weight", np.ones(width, np.float32))
    save(writer)


def ours(model: Any, ids: list[int], count: int) -> Contender:
    def call() -> None:
        model.reset()
        list(model.generate(ids, count, stop=()))

    return Contender(call, lambda: None, list)


def llama_cpp(file: Path, cores: int) -> Any:
    """As llama-bench: a prompt in one batch, or a token at a time, with no sampling."""
    from llama_cpp import Llama

    model = Llama(str(file), n_ctx=1024, n_batch=512, n_threads=cores, n_threads_batch=cores, verbose=False)

    def call(ids: list[int], count: int) -> None:
        model.reset()
        for _ in range(count):
            model.eval(ids)

    return lambda ids, count: Contender(partial(call, ids, count), lambda: None, list, pause=0.1)


def pytorch_prompt(name: str, tokens: int) -> Contender:
    """With the same merged matrices as acl, and the logits of the last token only."""
    import torch
    from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

    layers, width, hidden, heads, key_heads, vocabulary, _ = SIZES[name]
    size = width // heads

    def noise(*shape: int) -> Any:
        return torch.randn(shape, device="cuda", dtype=torch.half) / shape[-1] ** 0.5

    shapes = (width + 2 * key_heads * size, width), (width, width), (2 * hidden, width), (width, hidden)
    weights, table = [[noise(*shape) for shape in shapes] for _ in range(layers)], noise(vocabulary, width)
    ids, ones, cos, sin = torch.arange(tokens).cuda(), noise(width), noise(tokens, size), noise(tokens, size)

    def run() -> Any:
        x = table[ids]
        for qkv, out, both, down in weights:
            mixed = linear(rms_norm(x, (width,), ones), qkv).view(1, tokens, -1, size).transpose(1, 2)
            qk, v = mixed.split((heads + key_heads, key_heads), 1)
            q, k = torch.addcmul(qk * cos, qk.roll(size // 2, -1), sin).split((heads, key_heads), 1)
            y = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=heads > key_heads)
            x = torch.addmm(x, y.transpose(1, 2).reshape(tokens, -1), out.T)
            gate, up = linear(rms_norm(x, (width,), ones), both).chunk(2, -1)
            x = torch.addmm(x, silu(gate) * up, down.T)
        return linear(rms_norm(x[-1:], (width,), ones), table).argmax()

    run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    return Contender(graph.replay, torch.cuda.synchronize, lambda: run)


def first_token(file: Path) -> None:
    for _ in range(2):  # the first fills the caches
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, "-c", _FIRST_TOKEN, file], stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            process.stdout.readline()
            seconds, peak = time.perf_counter() - started, int(process.stdout.readline()) << 10
    size = os.path.getsize(file)
    print(f"  first token {seconds:.2f} s; peak memory {peak / 1e6:,.0f} MB; file {size / 1e6:,.0f} MB")


def compare(ctx: Any, source: str, folder: str) -> None:
    name, _, type = source.partition(":")
    file = Path(folder, "seeded.gguf") if name in SIZES else Path(source)
    if name in SIZES:
        write_seeded(file, name, Type[type.upper() or "F16"])
    print(f"{source} on {ctx.device.name}", flush=True)
    with acl.llm.load(file, context=ctx) as model:
        prompt = np.random.default_rng(0).integers(1000, size=512 if ctx.device.is_cpu else 2048).tolist()
        has_peer = ctx.device.is_cpu and name not in SIZES and importlib.util.find_spec("llama_cpp")
        peer = llama_cpp(file, ctx.device.compute_units) if has_peer else None
        for title, ids, count in ((f"tg{_TOKENS}", prompt[:1], _TOKENS), (f"pp{len(prompt)}", prompt, 1)):
            sides = {"acl": ours(model, ids, count)} | ({"llama.cpp": peer(ids, count)} if peer else {})
            if count == 1 and name in SIZES and ctx.device.sm_version and type.upper() in ("", "F16"):
                sides["PyTorch"] = pytorch_prompt(name, len(ids))
            seconds = time_in_turn(sides, 0.5)
            rates = (f"{side} {max(len(ids), count) / each:,.0f} tokens/s" for side, each in seconds.items())
            ratios = (f"{each / seconds['acl']:.2f}x" for side, each in seconds.items() if side != "acl")
            print(f"  {title:7}", *rates, *ratios, sep="  ", flush=True)
    if name not in SIZES:
        first_token(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+")
    with acl.create_context() as context, tempfile.TemporaryDirectory() as scratch:
        for each in parser.parse_args().models:
            compare(context, each, scratch)
