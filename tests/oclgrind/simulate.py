"""Runs one group of cases.py on Oclgrind's device, as a CPU or as a GPU. From the folder `tests`:

oclgrind --data-races python -m oclgrind.simulate gpu gemm tiled
"""

import sys
import warnings
from dataclasses import replace
from tempfile import NamedTemporaryFile

from oclgrind import cases

import acl
from acl.runtime._pool import Pool

# Oclgrind claims to be every type of device at once, with one compute unit and vectors of one float.
GEOMETRIES = {
    "cpu": {"is_cpu": True, "vector_width": 8, "compute_units": 2},
    "gpu": {"is_cpu": False, "vector_width": 1, "compute_units": 2},
}


def take_exactly(pool, size, exactly=False):
    """In place of Pool.take, whose size classes would hide an access just past the end."""
    block = pool._create(max(size, 1))
    pool._lent[block] = None
    pool.used_bytes += block.size
    return block


def main(geometry, group, *arguments):
    Pool.take = take_exactly
    warnings.simplefilter("error", acl.AclWarning)  # as when a config is passed over
    with NamedTemporaryFile("w", suffix=".mlgo") as file:
        options = {}
        if group == "gemm":
            print(cases.HEURISTICS.format(*cases.configs(*arguments)), file=file, flush=True)
            options = {"kernel_config_file": file.name, "ip_target": "gpu"}
        ctx = acl.create_context(device="oclgrind", **options)
    with ctx:
        engine = ctx._engine
        ctx._info = engine.info = replace(engine.info, **GEOMETRIES[geometry])
        engine.ip_target = options.get("ip_target", engine.info.ip_target)
        getattr(cases, group)(ctx, *arguments)
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
