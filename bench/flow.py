#!/usr/bin/env python3
"""Dataflow over TCP on this host. Each figure is the worst of three runs, and the status is 1 if one misses its goal."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "target/release"
RUNS = 3


def runs(ranks: int, program: str, *words: str | Path) -> list[str]:
    command = [PROGRAMS / "convoke", "run", "-n", str(ranks), "--transport=tcp", PROGRAMS / program, *words]
    return [subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout for _ in range(RUNS)]


def goal(what: str, figures: list[float], least: float = 0, most: float = float("inf")) -> bool:
    print(f"{what:66} {min(figures):6.3f} to {max(figures):6.3f}   goal: {least:g} to {most:g}", flush=True)
    return least <= min(figures) and max(figures) <= most


def rowfarm() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        a, b, c = (Path(folder, name) for name in "abc")
        for path, rows in (a, 700), (b, 50):
            path.write_text(f"%%MatrixMarket matrix array real general\n{rows} 50\n" + "1.5\n" * rows * 50)
        return [float(line.split()[4]) for line in runs(4, "examples/rowfarm", a, b, c, "--uneven", "40")]


def main() -> None:
    programs = ["--bin=convoke", "--bin=flow-rank", "--example=pipeline", "--example=rowfarm"]
    subprocess.run(["cargo", "build", "--quiet", "--release", *programs], cwd=ROOT, check=True)
    pipelines = [json.loads(line) for line in runs(8, "examples/pipeline", "--json")]
    assert all(run["in_order"] and run["items_in"] == run["items_out"] for run in pipelines)
    met = [
        goal("pipeline: unbalanced, over the best", [run["static_rate"] / run["ideal_rate"] for run in pipelines]),
        goal(
            "from 3 s after a change, over the best",
            [run["balanced_rate"] / run["ideal_rate"] for run in pipelines],
            0.9,
        ),
        goal(
            "reconfigurations for a change", [plans for run in pipelines for plans in run["reconfigurations"]], most=2
        ),
        goal("rowfarm: time over the ideal", rowfarm(), most=1.1),
        goal("rate with one more copy, over that without", list(map(float, runs(5, "flow-rank", "copy"))), 1.9),
        goal("rate over its limit", list(map(float, runs(4, "flow-rank", "limit"))), 0.95, 1.05),
        goal(
            "million items a second through trivial stages",
            [float(x) / 1e6 for x in runs(4, "flow-rank", "trivial")],
            1,
        ),
    ]
    print(f"load average {os.getloadavg()[0]:.2f}")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
