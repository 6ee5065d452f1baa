#!/usr/bin/env python3
"""How fast jobs start and end, and what a waiting rank costs. Linux only.

Each time is the median and the worst of five runs.
"""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONVOKE = ROOT / "target/release/convoke"
RANK = ROOT / "target/release/test-rank"
RUNS = 5
# Rank 0 exits with 3 when it is sent a line. Nothing here heeds a signal but SIGKILL.
STUBBORN = 'trap "" TERM INT; sleep 60 & echo $$ $!; read line && exit 3; exec sleep 60'


def command(ranks: int, *words: str | Path) -> list[str | Path]:
    return [CONVOKE, "run", "-n", str(ranks), *words]


def whole_job(ranks: int) -> float:
    start = time.monotonic()
    subprocess.run(command(ranks, RANK, "barrier"), check=True)
    return time.monotonic() - start


def deadlocked_job(ranks: int) -> float:
    start = time.monotonic()
    job = subprocess.run(command(ranks, RANK, "deadlock"), capture_output=True, check=False)
    assert job.stderr.count(b"convoke: deadlock:") == ranks
    return time.monotonic() - start


def ending(cause: signal.Signals | None) -> float:
    """The seconds until every process is gone, from a signal to the launcher or a rank's failure."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command(4, "sh", "-c", STUBBORN), stdin=pipe, stdout=pipe, stderr=pipe) as job:
        assert job.stdin and job.stdout
        ids = [int(word) for _ in range(4) for word in job.stdout.readline().split()]
        start = time.monotonic()
        if cause:
            job.send_signal(cause)
        else:
            os.write(job.stdin.fileno(), b"\n")
        job.wait()
        while any(Path(f"/proc/{pid}").exists() for pid in ids):
            time.sleep(0.005)
        return time.monotonic() - start


def worst_rank(ranks: int, *words: str) -> float:
    return max(map(float, subprocess.check_output(command(ranks, RANK, *words)).split()))


def main() -> None:
    subprocess.run(["cargo", "build", "--quiet", "--release", "--bins"], cwd=ROOT, check=True)
    timed: dict[str, Callable[[], float]] = {
        "64 ranks start, pass a barrier and end": partial(whole_job, 64),
        "256 ranks do": partial(whole_job, 256),
        "4 ranks start, deadlock and end": partial(deadlocked_job, 4),
        "256 deadlocked ranks do": partial(deadlocked_job, 256),
        "all is gone after a rank fails": partial(ending, None),
        "all is gone after SIGINT": partial(ending, signal.SIGINT),
        "all is gone after SIGKILL": partial(ending, signal.SIGKILL),
    }
    for name, measure in timed.items():
        seconds = [measure() for _ in range(RUNS)]
        print(f"{name}: {statistics.median(seconds):.2f} s, at worst {max(seconds):.2f} s")
    print(f"a waiting rank of 2: {worst_rank(2, 'idle', '5')}% of a core")
    print(f"growth under a million unwanted messages: {worst_rank(3, 'flood'):.0f} KiB")


if __name__ == "__main__":
    main()
