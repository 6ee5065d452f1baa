#!/usr/bin/env python3
"""A broadcast of 4 MiB to 8 ranks with links of 100 Mbit/s, beside Open MPI and MPICH. Linux only.

Each rank has a network namespace of its own. It needs nftables, and installs the two MPIs as `peers` does.
The status is 1 if the broadcast over UDP misses one of its goals.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import lan

RANKS = range(8)
BYTES = 4 << 20
MBITS = 100
ONE_COPY = BYTES * 8 / (MBITS * 1e6)
OURS = "Convoke, UDP"


def make_network() -> None:
    lan.make(RANKS)
    lan.limit(RANKS, MBITS)
    for rank in RANKS:
        lan.call(f"tc qdisc replace dev port{rank} root {lan.queue(MBITS)}")
        # Otherwise a run of packets crosses the bridge as one, and is lost as one.
        lan.call(f"ip -n rank{rank} link set eth0 gso_max_segs 1")


def lose(percent: int) -> None:
    rule = f"iif eth0 numgen random mod 100 < {percent} drop" if percent else ""
    script = f"flush ruleset\ntable ip loss {{ chain input {{ type filter hook input priority 0; {rule}\n}}\n}}"
    for rank in RANKS:
        subprocess.run(["ip", "netns", "exec", f"rank{rank}", "nft", "-f", "-"], input=script, text=True, check=True)


def sent_by_root() -> int:
    return int(json.loads(lan.call("tc -n rank0 -json -statistics qdisc show dev eth0"))[0]["bytes"])


def contenders(folder: Path, words: list[str]) -> dict[str, Callable[[], str]]:
    ours = [str(lan.ROOT / "target/release/test-rank"), "broadcast", *words]
    return {
        OURS: lambda: lan.run(RANKS, ours, transport="udp"),
        "Convoke, TCP": lambda: lan.run(RANKS, ours),
        **lan.mpis(RANKS, folder, "broadcast", words),
    }


def measure(folder: Path, times: int) -> bool:
    print(f"one copy takes {ONE_COPY:.3f} s; the median of {times}, and the root's bytes with all headers")
    print(f"{'':14} loss  seconds  x one copy  x payload")
    figures = {}
    for percent in (0, 1):
        lose(percent)
        for name, run in contenders(folder, [str(BYTES), str(times)]).items():
            before = sent_by_root()
            seconds = statistics.median(map(float, run().split()))
            time, sent = figures[name, percent] = seconds / ONE_COPY, (sent_by_root() - before) / times / BYTES
            print(f"{name:14} {percent:3}% {seconds:8.3f} {time:11.2f} {sent:10.2f}", flush=True)
    print(f"load average {os.getloadavg()[0]:.2f}; the goals are 1.15 for both, and with loss 1.5 for the time")
    return max(figures[OURS, 0]) <= 1.15 and figures[OURS, 1][0] <= 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=7, help="broadcasts for each row (%(default)s)")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.times < 1:
        parser.error("--times must be at least 1")
    if not arguments.inside:
        subprocess.run(["cargo", "build", "--quiet", "--release", "--bin", "test-rank"], cwd=lan.ROOT, check=True)
        subprocess.run([lan.ROOT / "bench/peers", "install"], check=True)
        lan.isolate()
    make_network()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not measure(Path(folder), arguments.times))


if __name__ == "__main__":
    main()
