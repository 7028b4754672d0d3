"""Draws the README's chart from the results of `acl bench -o`.

python benchmarks/chart.py docs/speed.svg H100.json CPU.json
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from matplotlib import rcParams
from matplotlib.figure import Figure

from acl.benchmark._shapes import read_shapes

PEERS = {"cublas": "cuBLAS", "clblast": "CLBlast", "numpy": "OpenBLAS"}
TICKS = [0.5, 1, 2, 4, 8]


def ratios(paths: list[str]) -> dict[str, list[float]]:
    """For each device, type and peer, acl's speed over the peer's on each of the benchmark's own shapes."""
    names, rows = {shape.name for shape in read_shapes(None)}, defaultdict(list)
    for path in paths:
        report = json.loads(Path(path).read_text())
        device = "H100" if "H100" in report["device"] else "CPU"
        for result in report["results"]:
            sides = result["sides"]
            for peer in PEERS:
                if peer in sides and result["name"] in names:
                    label = f"{device}, {result['dtype']}, against {PEERS[peer]}"
                    rows[label].append(sides[peer]["seconds"] / sides["acl"]["seconds"])
    return rows


def main(output: str, *paths: str) -> None:
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "acl", "font.size": 10})
    rows = ratios(list(paths))
    figure = Figure((8, 1 + 0.45 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="0.6", linewidth=1)
    for place, each in enumerate(rows.values()):
        mean = geometric_mean(each)
        axes.scatter(each, [place] * len(each), s=22, color="#2b6cb0", alpha=0.45, linewidths=0)
        axes.plot([mean, mean], [place - 0.2, place + 0.2], color="black", linewidth=2)
        axes.text(mean, place - 0.26, f"{mean:.2f}x", horizontalalignment="center")
    axes.set(xscale="log", xlim=(0.45, 10), ylim=(len(rows) - 0.5, -0.8))
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_xlabel("acl's speed over the library's: a dot for each shape, and their geometric mean")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output, metadata={"Date": None} if output.endswith(".svg") else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
