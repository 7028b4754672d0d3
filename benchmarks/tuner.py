"""How good the tuner is: a short search against a long one, and trees on shapes that they never saw.

    python benchmarks/tuner.py search FOLDER [--short 300] [--long 3000] [--shapes 20]
    python benchmarks/tuner.py trees FOLDER [--train 1200] [--check 600] [--file F.mlgo]

FOLDER keeps the records and the time spent, so the same command goes on after an interruption. Each search
starts from empty caches, the driver's included. Run nothing else meanwhile.
"""

import argparse
import json
import os
import time
from collections.abc import Sequence
from importlib.resources import as_file, files
from pathlib import Path

import mlgo
from acl import tuning


def run_stage(
    folder: Path, name: str, problems: Sequence[tuning.Problem], budget: float, goal: tuning.Goal
) -> tuning.Result:
    """Tune for what is left of the stage's budget, and save its trees."""
    clock, record = folder / f"{name}.seconds", tuning.Record(folder / f"{name}.jsonl")
    spent = json.loads(clock.read_text()) if clock.exists() else {"seconds": 0.0, "budget": 0.0}
    for variable in ("ACL_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"):
        os.environ[variable] = str(folder.resolve() / f"{name}-cache" / variable.lower())
        os.makedirs(os.environ[variable], exist_ok=True)
    if spent["budget"] >= budget or spent["seconds"] >= budget:
        (result,) = tuning.refit(record, problems, goal=goal)
    else:
        earlier, started = spent["seconds"], time.monotonic()

        def note(*_: object) -> None:
            spent["seconds"] = earlier + time.monotonic() - started
            clock.with_suffix(".tmp").write_text(json.dumps(spent))
            clock.with_suffix(".tmp").replace(clock)

        (result,) = tuning.tune(problems, budget - earlier, goal=goal, record=record, progress=note)
        spent["budget"] = budget
        note()
    mlgo.dump(result.heuristics, folder / f"{name}.mlgo")
    tried = sum(each.candidates for each in result.outcomes) / len(result.outcomes)
    print(f"{name}: {spent['seconds']:.0f} s of {budget:g}, {len(problems)} shapes, {tried:.0f} configs each")
    return result


def report(result: tuning.Result, what: str, target: float) -> None:
    """The two sides of each ratio were timed in turn, in the second search."""
    for each in result.outcomes:
        share = tuning.speed_ratio([(each.compared, each.best)])
        print(f"  {each.problem.name:26}{each.problem!s:24}{f'{share:.1%}' if share else 'not timed'}")
    mean = tuning.speed_ratio((each.compared, each.best) for each in result.outcomes) or 0
    built_in = tuning.speed_ratio((each.before, each.best) for each in result.outcomes) or 0
    print(f"{result.board.info.name}: share of the best measured speed, geometric mean")
    print(f"  {what} {mean:.1%} (target {target:.0%}); built-in choice {built_in:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["search", "trees"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--max-gflop", type=float, default=10, help="leave out larger products")
    parser.add_argument("--shapes", type=int, help="how many: by default 20 to search, 150 to train on")
    parser.add_argument("--short", type=float, default=300, help="seconds for the short search")
    parser.add_argument("--long", type=float, default=3000, help="seconds for the long search")
    parser.add_argument("--train", type=float, default=1200, help="seconds to train the trees")
    parser.add_argument("--check", type=float, default=600, help="seconds to search the unseen shapes")
    parser.add_argument("--file", type=Path, help="judge these trees, and train none")
    options = parser.parse_args()
    folder, dtypes = options.folder, [options.dtype]
    folder.mkdir(parents=True, exist_ok=True)

    def listed(name: str) -> list[tuning.Problem]:
        with as_file(files("acl.benchmark") / name) as path:
            return [
                each for each in tuning.read_problems(path, dtypes) if each.flops <= 1e9 * options.max_gflop
            ]

    if options.what == "search":
        problems = sorted(listed("gemm-shapes.csv"), key=lambda each: each.flops)[: options.shapes or 20]
        trees = run_stage(folder, "short", problems, options.short, tuning.Goal()).heuristics
        result = run_stage(folder, "long", problems, options.long, tuning.Goal(compare=trees))
        report(result, "short search", 0.95)
    else:
        if options.file:
            trees = mlgo.load(options.file)
        else:
            problems = tuning.spread(options.shapes or 150, dtypes, max_gflop=options.max_gflop)
            trees = run_stage(
                folder, "train", problems, options.train, tuning.Goal(standalone=True)
            ).heuristics
        unseen = listed("held-out-shapes.csv")
        report(run_stage(folder, "check", unseen, options.check, tuning.Goal(compare=trees)), "trees", 0.90)


if __name__ == "__main__":
    main()
