#!/usr/bin/env python3
"""Shared memory beside messages, over TCP on loopback. Linux only, as root.

The sides take turns, and each time is that of its best round.
The status is 1 if a ratio misses its goal.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import ONLY_LOOPBACK, PEERS, output_of, rows_of
from flow import PROGRAMS, ROOT, goal
from lan import CACHE

PLATE = ["--height", "2048", "--width", "2048"]


def job(ranks: int, program: str, *words: str) -> list[str]:
    launcher = [str(PROGRAMS / "convoke"), "run", "-n", str(ranks), "--transport", "tcp"]
    return [*ONLY_LOOPBACK, "timeout", "600", *launcher, str(PROGRAMS / program), *words]


def figures_of(command: list[str]) -> dict[str, float]:
    return {case: float(figure) for case, _ranks, _bytes, figure in rows_of(command)}


def faults(rounds: int) -> bool:
    met = []
    for ranks in 2, 3:
        commands = [job(ranks, "shared-rank", "faults"), [str(CACHE / "fault-floor")]]
        samples = [figures_of(commands[0]) | figures_of(commands[1]) for _ in range(rounds)]
        best = {case: min(sample[case] for sample in samples) for case in samples[0]}
        trip, bare = best.pop("round-trip"), best.pop("bare-fault")
        print(f"read faults on {ranks} ranks, over 3 round trips of {trip:.2f} us and a bare fault of {bare:.2f} us")
        for case, took in best.items():
            what = f"  the home is the {case.removeprefix('fault-')} rank: {took:.2f} us"
            met.append(goal(what, [took / (3 * trip + bare)], most=1))
    return all(met)


def false_sharing(rounds: int) -> bool:
    """How often the page changes hands is a matter of timing, so the worst round counts."""
    samples = [figures_of(job(2, "shared-rank", "false-sharing")) for _ in range(rounds)]
    pairs = [(sample["one-writer"], sample["many-writers"]) for sample in samples]
    print("messages when 2 ranks write halves of a page:", ", ".join(f"{one:.0f}/{many:.0f}" for one, many in pairs))
    return goal("  one writer over many writers", [one / many for one, many in pairs], least=10)


def heat(rounds: int) -> bool:
    times: dict[str, list[float]] = {"heat": [], "dsm_heat": []}
    results = set()
    with tempfile.TemporaryDirectory() as folder:
        picture = Path(folder, "plate.png")
        for example in [*times] * rounds:
            start = time.monotonic()
            said = output_of(job(2, f"examples/{example}", str(picture), *PLATE))
            times[example].append(time.monotonic() - start)
            results.add((said.partition(" on ")[0], picture.read_bytes()))
            picture.unlink()
    if len(results) > 1:
        sys.exit(f"heat and dsm_heat differ in their pictures or their means: {[mean for mean, _ in results]}")
    [(mean, _)], (messages, memory) = results, map(min, times.values())
    print(f"heat {messages:.2f} s, dsm_heat {memory:.2f} s; identical pictures, and from both {mean}")
    return goal("  dsm_heat over heat", [memory / messages], most=1.5)


PARTS = {"faults": faults, "false-sharing": false_sharing, "heat": heat}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often to measure (%(default)s)")
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run, and not all")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    programs = ["--bin=convoke", "--bin=shared-rank", "--example=heat", "--example=dsm_heat"]
    subprocess.run(["cargo", "build", "--quiet", "--release", *programs], cwd=ROOT, check=True)
    subprocess.run([PEERS, "install"], check=True)
    met = [PARTS[name](arguments.rounds) for name in arguments.only or PARTS]
    print(f"load average {os.getloadavg()[0]:.2f}")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
