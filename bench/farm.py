#!/usr/bin/env python3
"""The farm beside xargs and GNU parallel, on the hosts of the `cluster` suite. It needs Linux and root.

The status is 1 if a goal is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.dont_write_bytecode = True
sys.path += [str(ROOT / "tests/cluster"), str(ROOT / "tests/network")]

from cluster import CONVOKE, Lab  # noqa: E402

TASKS = 1000
FARM = f"{CONVOKE} farm --quiet"
SHARED = "ssh -oControlPath=shared"


def race(lab: Lab, rounds: int, lines: dict[str, str]) -> list[float]:
    """The median seconds of each line, which run in turns."""
    times: dict[str, list[float]] = {name: [] for name in lines}
    for _ in range(rounds):
        for name, line in lines.items():
            start = time.monotonic()
            process = lab.login.start("sh", "-c", line, HOME=str(lab.login.home))
            error = process.communicate()[1]
            assert process.returncode == 0, error
            times[name].append(time.monotonic() - start)
    medians = [statistics.median(seconds) for seconds in times.values()]
    for name, seconds in zip(lines, medians, strict=True):
        print(f"  {name:26} {seconds:7.2f} s")
    return medians


def goal(what: str, ratio: float, least: float = 0, most: float = float("inf")) -> bool:
    print(f"{what}: {ratio:.2f}; the goal is {f'at least {least}' if least else f'at most {most}'}\n", flush=True)
    return least <= ratio <= most


def local(lab: Lab) -> bool:
    lines = {
        "convoke farm": f"{FARM} -j2 /bin/true <numbers",
        "xargs": "xargs -P2 -n1 /bin/true <numbers",
        "GNU parallel": "parallel -j2 /bin/true <numbers",
    }
    ours, xargs, _ = race(lab, 15, lines)
    return goal("time over that of xargs", ours / xargs, most=1.2)


def shell(lab: Lab) -> bool:
    lab.write("tasks", "/bin/true >/dev/null\n" * TASKS)
    lines = {"convoke farm": f"{FARM} -j2 tasks", "xargs with sh -c": r"xargs -P2 -n1 -d'\n' sh -c <tasks"}
    ours, xargs = race(lab, 15, lines)
    return goal("time over that of xargs, with a shell", ours / xargs, most=1.2)


def ssh(lab: Lab) -> bool:
    lab.write("one", "node1:2")
    lab.login.run("sh", "-c", f"{SHARED} -MNf node1 >/dev/null 2>&1")
    lines = {
        "convoke farm": f"{FARM} --hosts one /bin/true <numbers",
        "GNU parallel, shared": f"parallel --ssh '{SHARED}' -S 2/node1 /bin/true <numbers",
    }
    ours, parallel = race(lab, 3, lines)
    return goal("times as fast as GNU parallel, over ssh", parallel / ours, least=10)


def unequal(lab: Lab) -> bool:
    tasks, periods = 600, [0.6 / speed for speed in range(1, 6)]
    for node, period in zip(lab.nodes, periods, strict=True):
        (node.home / "period").write_text(f"{period:.3f}")
    lab.write("sleeps", "sleep $(cat ~/period)\n" * tasks)
    (ours,) = race(lab, 1, {"convoke farm": f"{FARM} --hosts nodes -j1 --joblog log sleeps"})
    print(f"  {'the sleeps alone':26} {tasks / sum(1 / period for period in periods):7.2f} s")
    # A task also starts three programs, which is no cost of the farm's.
    log = [json.loads(line) for line in (lab.folder / "log").read_text().splitlines()[1:]]
    means = [statistics.mean(task["seconds"] for task in log if task["host"] == node.name) for node in lab.nodes]
    ideal = tasks / sum(1 / mean for mean in means)
    return goal(f"time over the ideal {ideal:.2f} s, on hosts of speeds 1 to 5", ours / ideal, most=1.1)


def peak(pid: int) -> int:
    """The KiB that a process has had at most."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def million(lab: Lab) -> bool:
    peaks = []
    with subprocess.Popen([*FARM.split(), "-j2", "/bin/true"], stdin=subprocess.PIPE, text=True) as farm:
        assert farm.stdin
        for lines in range(30_000), range(30_000, 1_000_000):
            farm.stdin.writelines(f"{line:020}\n" for line in lines)
            agents = [file.read_text().split() for file in Path(f"/proc/{farm.pid}/task").glob("*/children")]
            peaks.append(peak(farm.pid) + sum(peak(int(pid)) for pids in agents for pid in pids))
            print(f"  after {lines.stop:9,} lines {peaks[-1]:10,} KiB, with the agent", flush=True)
    return goal("memory at the end over that at first", peaks[1] / peaks[0], most=1.1) and farm.returncode == 0


def main() -> None:
    cases = {case.__name__: case for case in (local, shell, ssh, unequal, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="*", default=list(cases), help=f"{', '.join(cases)}; the last takes ten minutes")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.case) - set(cases):
        parser.error(f"no such case: {', '.join(unknown)}")
    if not arguments.inside:
        os.chdir(ROOT)
        subprocess.run(["cargo", "build", "--quiet", "--release", "--bin", "convoke"], check=True)
        again = [sys.executable, "-B", "bench/farm.py", "--inside", *arguments.case]
        os.execvp("bash", ["bash", "-ec", 'source .ci/tools.sh; in_cluster "$@"', "-", *again])
    with ExitStack() as stack:
        lab = Lab(stack, nodes=5)
        lab.write("numbers", "".join(f"{number}\n" for number in range(TASKS)))
        met = [cases[name](lab) for name in arguments.case]
    print(f"load average {os.getloadavg()[0]:.2f}")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
