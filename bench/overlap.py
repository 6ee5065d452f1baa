#!/usr/bin/env python3
"""How much of Cannon's shifts `--overlap` hides, on a 3x3 grid with slow links. Linux only.

Each rank has a network namespace of its own on a bridge, and a token bucket limits what it sends.
The status is 1 if the overlapped loop takes more than 0.7 of the blocking loop's time.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import lan

ROOT = Path(__file__).resolve().parent.parent
CANNON = ROOT / "target/release/examples/cannon"
Q = 3
RANKS = range(Q * Q)
GOAL = 0.7


def loop_time(folder: Path, work: int, *options: str) -> float:
    """Squares twice the identity, which costs a dense kernel as much as any other matrix."""
    said = lan.run(RANKS, [str(CANNON), "A.mtx", "A.mtx", "C.mtx", "--work", str(work), *options], folder)
    size, _, *values = map(float, (folder / "C.mtx").read_text().split()[5:])
    if values[:: int(size) + 1] != [4] * int(size) or sum(values) != 4 * size:
        sys.exit("the product is wrong")
    return float(said.split()[-2])


def balanced_work(folder: Path, shifts: float) -> int:
    """The K at which the loop takes `shifts` seconds when the links have no limit."""
    lan.limit(RANKS, None)
    work = 20
    for _ in range(3):
        seconds = statistics.median(loop_time(folder, work) for _ in range(3))
        work = max(1, round(work * shifts / seconds))
    return work


def measure(folder: Path, size: int, mbits: int, rounds: int) -> float:
    entries = "".join(f"{at} {at} 2\n" for at in range(1, size + 1))
    (folder / "A.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{size} {size} {size}\n{entries}")
    lan.limit(RANKS, mbits)
    shifts = statistics.median(loop_time(folder, 1) for _ in range(3))
    work = balanced_work(folder, shifts)
    print(f"{size}x{size} on {Q}x{Q} ranks, {mbits} Mbit/s a rank, {len(os.sched_getaffinity(0))} cores, K = {work}")

    # In turns, so that a change in the machine's load falls on all of them.
    rows = []
    print("   shifts   products   blocking overlapped      ratio")
    for _ in range(rounds):
        lan.limit(RANKS, None)
        products = loop_time(folder, work)
        lan.limit(RANKS, mbits)
        shifts = loop_time(folder, 1)
        blocking, overlapped = loop_time(folder, work), loop_time(folder, work, "--overlap")
        rows.append((shifts, products, blocking, overlapped, overlapped / blocking))
        print("  ".join(f"{value:9.3f}" for value in rows[-1]), flush=True)
    shifts, products, blocking, overlapped, ratio = map(statistics.median, zip(*rows, strict=True))
    print(f"medians: shifts alone {shifts:.3f} s, products alone {products:.3f} s")
    print(f"blocking {blocking:.3f} s, which is {blocking / (shifts + products):.2f} of their sum")
    print(f"overlapped {overlapped:.3f} s")
    print(f"ratio {ratio:.2f}, which should be at most {GOAL}; load average {os.getloadavg()[0]:.2f}")
    if not 0.75 < products / shifts < 1.33:
        print("the products and the shifts are out of balance: has the load changed since K was found?")
    return float(ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=600, help="the matrices' rows and columns (%(default)s)")
    parser.add_argument("--rate", type=int, default=16, help="each rank's Mbit/s (%(default)s)")
    parser.add_argument("--rounds", type=int, default=7, help="how often to measure (%(default)s)")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if min(arguments.size, arguments.rate, arguments.rounds) < 1:
        parser.error("the size, the rate and the rounds must be at least 1")
    if not arguments.inside:
        print(f"load average at the start: {os.getloadavg()[0]:.2f}", flush=True)
        subprocess.run(["cargo", "build", "--quiet", "--release", "--example", "cannon"], cwd=ROOT, check=True)
        lan.isolate()
    lan.make(RANKS)
    with tempfile.TemporaryDirectory() as folder:
        ratio = measure(Path(folder), arguments.size, arguments.rate, arguments.rounds)
    sys.exit(ratio > GOAL)


if __name__ == "__main__":
    main()
