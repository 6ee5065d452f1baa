#!/usr/bin/env python3
"""Ping-pong between two hosts, sealed and unsealed, beside Open MPI and MPICH, which do not seal. Linux only.

Each rank has a network namespace of its own. The sides take turns, and each counts with its median round.
"""

import argparse
import csv
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

import lan

RANKS = range(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="(%(default)s)")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        subprocess.run(["cargo", "build", "--quiet", "--release", "--bin", "convoke"], cwd=lan.ROOT, check=True)
        subprocess.run([lan.ROOT / "bench/peers", "install"], check=True)
        lan.isolate()
    lan.make(RANKS)

    def ours(sealing: str) -> str:
        command = [str(lan.ROOT / "target/release/convoke"), "bench-rank", "--csv", "pingpong"]
        return lan.run(RANKS, ["env", f"CONVOKE_SEALING={sealing}", *command])

    times: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        sides: dict[str, Callable[[], str]] = {"sealed": lambda: ours("on"), "unsealed": lambda: ours("off")}
        sides |= lan.mpis(RANKS, Path(folder), "bench", ["pingpong"])
        for _ in range(arguments.rounds):
            for side, run in sides.items():
                for *_, size, microseconds in csv.reader(run().splitlines()):
                    if size.isdigit():
                        times[int(size)][side].append(float(microseconds))
    print(f"{'bytes':>8}" + "".join(f"{side:>11}" for side in sides) + "  sealed / unsealed")
    for length, took in times.items():
        ratio = median(sealed / unsealed for sealed, unsealed in zip(took["sealed"], took["unsealed"]))
        print(f"{length:8}" + "".join(f"{median(took[side]):11.2f}" for side in sides) + f"{ratio:19.2f}")
    print(f"microseconds one way; load average {os.getloadavg()[0]:.2f}")


if __name__ == "__main__":
    main()
