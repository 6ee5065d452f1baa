#!/usr/bin/env python3
"""Windows and files beside Open MPI and MPICH. Linux only, as root.

The sides take turns. A time is the median of the rounds, in microseconds. A ratio is the median of the rounds' ratios:
another side's time over ours, for the side that makes it lowest.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from compare import CONVOKE, ONLY_LOOPBACK, PEERS, ROOT, in_c, install, rows_of
from flow import PROGRAMS

Rows = list[list[str]]


def ours(side: str, transport: str, ranks: int, *command: str | Path) -> Rows:
    launcher = [CONVOKE, "run", "-n", ranks, "--transport", transport]
    return [[side, *row] for row in rows_of([*ONLY_LOOPBACK, "timeout", "600", *map(str, [*launcher, *command])])]


def table(title: str, rounds: int, measure: Callable[[], Rows], own: list[str], apart: str = "") -> None:
    """The side `apart` is shown, and is in no ratio."""
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for side, case, _ranks, _bytes, microseconds in measure():
            times[side][case].append(float(microseconds))
    cases, others = list(times[own[0]]), [side for side in times if side not in (*own, apart)]
    print(f"\n{title:26}" + "".join(f"{case:>14}" for case in cases))
    for side, figures in times.items():
        print(f"{side:26}" + "".join(f"{median(figures[case]):14.4g}" for case in cases))

    def ratio(side: str, case: str) -> float:
        pairs = (zip(times[other][case], times[side][case], strict=True) for other in others)
        return min(median(theirs / time for theirs, time in pair) for pair in pairs)

    for side in own:
        print(f"{'the fastest over ' + side:26}" + "".join(f"{ratio(side, case):14.2f}" for case in cases))
    busy = (f"{case} {median(figures):.4g}" for case, figures in times[own[-1]].items() if case not in cases)
    print(*busy, sep=", ")


def windows(rounds: int) -> None:
    """Which of its settings makes an MPI fastest depends on the case, so all of them run."""
    program = in_c("window")
    for link, peers, words in ("shm", "window-shm", ["allocate"]), ("tcp", "window", []):

        def measure(link: str = link, peers: str = peers, words: list[str] = words) -> Rows:
            rust = ours("Rust", link, 2, PROGRAMS / "shared-rank", "window")
            return rows_of([PEERS, peers, "2"]) + ours("C", link, 2, program, *words) + rust

        # With that setting the target never answers a put, so the flush returns without knowing that it has arrived.
        table(f"8 bytes over {link}", rounds, measure, ["C", "Rust"], apart="mpich:ofi")


def files(rounds: int) -> None:
    program = in_c("file")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/array"
        table(
            "256 MiB from 4 ranks",
            rounds,
            lambda: rows_of([PEERS, "file", "4", path]) + ours("C", "shm", 4, program, path),
            ["C"],
        )


PARTS = {"windows": windows, "files": files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often to measure (%(default)s)")
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run, and not all")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    subprocess.run(["cargo", "build", "--quiet", "--release", "--bin=shared-rank"], cwd=ROOT, check=True)
    install()
    for name in arguments.only or PARTS:
        PARTS[name](arguments.rounds)


if __name__ == "__main__":
    main()
