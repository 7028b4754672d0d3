"""Times a model at sizes that it has not met, beside a second run at the same size.

    python -m benchmarks.sizes minilm.onnx 1,n 1 256

Every input gets the shape, with 100 seeded values for n. Runs that made a plan are counted, not timed.
"""

import argparse
import statistics
import time

import numpy as np

import acl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("shape", help="such as 1,3,48,n")
    parser.add_argument("least", type=int)
    parser.add_argument("most", type=int)
    options = parser.parse_args()
    session, extra = acl.onnx.Session(options.model), []
    for n in np.random.default_rng(0).permutation(np.arange(options.least, options.most + 1))[:100]:
        shape = [int(n if each == "n" else each) for each in options.shape.split(",")]
        feed = {each.name: np.ones(shape, each.dtype) for each in session.get_inputs()}
        plans, times = session.plan_count, []
        for _ in range(2):
            started = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - started)
        if session.plan_count == plans:
            extra.append(1e3 * (times[0] - times[1]))
    print(
        f"{session.plan_count} plans. A new size takes {statistics.median(extra):.2f} ms more at the median, "
        f"{statistics.mean(extra):.2f} on average and {max(extra):.1f} at most"
    )


if __name__ == "__main__":
    main()
