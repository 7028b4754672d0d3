"""Damages good files at random, and feeds them to their readers. Each must succeed or give its own error.

    python tests/fuzzing/fuzz.py READER SECONDS [SEED]

An input that fails otherwise, or takes over a second, is saved in the current folder.
"""

import itertools
import json
import random
import re
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import acl
import mlgo
from acl import tuning
from acl.runtime import _tuned
from acl.runtime._cache import DiskCache, digest

ODD = [
    *b"0 -1 1e999 1e-999 1e308 NaN -Infinity null true [] {} [[1]] 0.5 2147483648".split(),
    b"9" * 20,
    *(b'""', b'"\\ud800"', b'"f16"', b'"native [m0=0]"', b'"tiled [block_m=2147483647]"', b"9" * 5000),
    *(
        b"\0",
        b"\xff\xfe",
        b"\xef\xbb\xbf",
        "²٣\xa0".encode(),
        b"\r",
        b"\n",
        b"#",
        b'"',
        b",",
        b";",
        b"[" * 3000,
    ),
]
WORD = re.compile(rb'"[^"\n]*"|[\w.-]+')
SHAPES = b"name,group,m,n,k,batch,type,trans_a,trans_b,const_rhs,align\nup,a,128,1536,384,1,f32,0,1,1,16\n"
SHAPES += b'"one, two",b,1,50257,768,2,f16,yes,no,,2\n'
TREES = b"""<header>
gemm-version, [2,0,0]
ip-type, gpu
</header>
<heuristics-table>
0, g76, 8, f32, best-performance, static, gemm-config, [m,n,k,b]
1, g76, 8, f32, best-performance, static, gemm-config-reshaped, [m,n,k,b]
2, g76, 8, f16, best-performance, static, gemm-type, [m,n,k,b]
</heuristics-table>
<heuristic, 0>
b, 0, var, r_mn, <=, num, 2.5, 1, 2  # a comment
l, 1, gemm-config, tiled [block_m=32, split_k=true]
l, 2, gemm-config, built-in []
</heuristic>
<heuristic, 1>
l, 0, gemm-config-reshaped, [2,4,2,3,2,0,1,1,0]
</heuristic>
<heuristic, 2>
l, 0, gemm-type, native
</heuristic>
"""
SIZES = {"compute_units": 4, "max_work_group_size": 256, "local_memory": 1 << 15}
DEVICE = acl.DeviceInfo(name="Some GPU", global_memory=1 << 31, max_allocation=1 << 29, **SIZES)


def heuristics(folder):
    def read(path):
        file = mlgo.load(path)
        assert mlgo.loads(mlgo.dumps(file)).trees == file.trees
        for tree in file.trees:
            file.query(tree.kind, tree.target, tree.dtype, m=3, n=1, k=0)

    return folder / "trees.mlgo", TREES, read


def shapes(folder):
    return folder / "shapes.csv", SHAPES, lambda path: [each.query for each in tuning.read_problems(path)]


def record(folder):
    path, board = folder / "record.jsonl", tuning.Board(DEVICE, False)
    tuning.Record(path).add(
        [board]
        + [
            tuning.Measurement(
                board.key, tuning.Problem(m, 64, 64, trans_b=True), config, "heat" + str(m), **facts
            )
            for m in (1, 64)
            for config, facts in [
                ("tiled []", {"seconds": 1e-5, "device_seconds": 5e-6, "samples": 3}),
                ("native [m0=2]", {"failure": "refused", "detail": "why"}),
            ]
        ]
    )
    goal = tuning.Goal(families=("tiled",))
    return path, path.read_bytes(), lambda path: tuning.refit(path, goal=goal)


def program(folder):
    cache, key, payload = DiskCache(folder), digest(["key"]), b"a binary of 1 program"
    cache.store(key, payload)
    (path,) = cache.files()

    def read(_):
        assert cache.load(key) in (None, payload)

    return path, path.read_bytes(), read


def tuned(folder):
    ctx = acl.create_context(cache_dir=folder)
    query = tuning.Problem(8, 8, 8).query
    path = _tuned._path(ctx._engine, "gemm", "f32", query)
    path.parent.mkdir()
    good = json.dumps({"version": 1, "config": "tiled [block_m=32]", "mode": 1}).encode()
    return path, good, lambda _: _tuned.recall(ctx._engine, "gemm", "f32", query)


READERS = {each.__name__: each for each in (heuristics, shapes, record, program, tuned)}


def damaged(data, chance):
    for _ in range(chance.choice([1, 1, 1, 2, 3, 8])):
        start, other = (chance.randrange(len(data) + 1) for _ in range(2))
        words, end = list(WORD.finditer(data)), start + chance.choice([0, 1, 2, 20, 200])
        if words and chance.random() < 0.7:
            start, end = chance.choice(words).span()
        copied = chance.choice(words)[0] if words else b""
        filling = chance.choice(
            [*chance.choices(ODD, k=4), copied, b"", chance.randbytes(1), data[other:][:80]]
        )
        data = data[:start] + filling + data[end:]
    return data


def trials(name, folder, seed):
    """Each input, and how it failed if it did."""
    path, good, read = READERS[name](folder)
    path.write_bytes(good)
    read(path)
    chance = random.Random(seed)
    while True:
        path.write_bytes(data := damaged(good, chance))
        try:
            with warnings.catch_warnings(action="error"), suppress(acl.AclError, mlgo.MlgoError):
                warnings.simplefilter("ignore", acl.AclWarning)
                read(path)
        except Exception as error:
            yield data, error
        else:
            yield data, None


def main(name, seconds, seed="0"):
    end, seen = time.monotonic() + float(seconds), set()
    with tempfile.TemporaryDirectory() as folder:
        inputs = trials(name, Path(folder), seed)
        for count in itertools.count(1):
            start = time.process_time()
            data, error = next(inputs)
            fault = repr(error)[:60] if error else "slow" * (count > 1 and time.process_time() > start + 1)
            if fault and fault not in seen:
                seen.add(fault)
                Path(f"{name}-{count}.fuzz").write_bytes(data)
                print(f"{name}-{count}.fuzz: {fault}", flush=True)
            if time.monotonic() > end:
                break
    print(f"{name}: {count:,} inputs, {len(seen)} kinds of fault")
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
