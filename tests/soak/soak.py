"""Seeded jobs on real transports, in each of which one rank is killed, paused or cut off at a random moment.

    soak.py [FIRST_SEED [JOBS]]

Every rank checks every byte. A job must succeed, or fail and name that rank; and end, and leave no process.
Some jobs shrink instead, and then exactly one side must go on.
It needs a network namespace of its own.
"""

import os
import random
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from host import PATIENCE, PROGRAMS, nft

AT_ONCE = 4
LIVENESS = 2
SECONDS = 1


def ports_of(pid: int) -> set[int]:
    """None, if it has ended."""
    files = set()
    for link in Path(f"/proc/{pid}").glob("fd/*"):
        with suppress(OSError):
            files.add(os.readlink(link))
    rows = [line.split() for kind in ("tcp", "udp") for line in Path("/proc/net", kind).read_text().splitlines()[1:]]
    return {int(row[1].split(":")[1], 16) for row in rows if f"socket:[{row[9]}]" in files}


def cut_off(pid: int, table: str, stack: ExitStack) -> None:
    ports = ", ".join(map(str, ports_of(pid)))
    rules = f"th sport {{ {ports} }} drop; th dport {{ {ports} }} drop;" if ports else ""
    nft(f"table inet {table} {{ chain input {{ type filter hook input priority 0; {rules} }}; }}")
    stack.callback(nft, f"delete table inet {table}")


def processes_with(mark: str) -> list[str]:
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [environment.parent.name] * (mark.encode() in environment.read_bytes())
    return found


def run(seed: int) -> tuple[str, str, str]:
    """Gives the transport, the fault, and how the job ended."""
    draw = random.Random(seed)
    fault = draw.choice(["killed", "paused", "cut off"])
    transport = draw.choice(["tcp", "udp"] if fault == "cut off" else ["shm", "tcp", "udp"])
    ranks = draw.randint(2, 5)
    victim, span = draw.randrange(ranks), draw.uniform(0, 2 * LIVENESS)
    # A quarter of the faults fall into the start of the job.
    moment = draw.uniform(0, 0.05 if draw.random() < 0.25 else 1.1 * SECONDS)
    shrinks = draw.random() < 0.3
    words = "survive" if shrinks else f"circle {SECONDS}"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.mkfifo(pipe := Path(folder, "pid"))
        script = f'[ $CONVOKE_RANK != {victim} ] || echo $$ >"$SOAK/pid"; exec "$0" {words}'
        options = ["-n", str(ranks), "--transport", transport, "--liveness", str(LIVENESS)] + ["--keep-going"] * shrinks
        command = [str(PROGRAMS / "convoke"), "run", *options, "sh", "-c", script, str(PROGRAMS / "test-rank")]
        environment = os.environ | {"SOAK": folder}
        job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment)
        stack.enter_context(job)
        stack.callback(job.terminate)
        pid = int(pipe.read_text())
        # A signal by this reaches no later process of that number.
        stack.callback(os.close, handle := os.pidfd_open(pid))
        assert job.stdout
        if shrinks:
            assert job.stdout.readline() == "started\n"
        time.sleep(moment)
        with ExitStack() as spell, suppress(ProcessLookupError):
            if fault == "cut off":
                cut_off(pid, f"job{seed}", spell)
            else:
                signal.pidfd_send_signal(handle, signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
            # Such a job runs until a rank is lost.
            if shrinks:
                select.select([job.stdout], [], [], PATIENCE)
            with suppress(subprocess.TimeoutExpired):
                job.wait(span)
            signal.pidfd_send_signal(handle, signal.SIGCONT)
        printed, said = job.communicate(timeout=PATIENCE)
        story = f"seed {seed}: rank {victim} of {ranks} on {transport} {fault} at {moment:.2f} s for {span:.2f} s"
        assert not processes_with(folder), f"{story} leaves processes"
        if shrinks:
            lines = printed.splitlines()
            assert "panicked" not in said and lines, f"{story} says {said!r}"
            assert lines == [f"{len(lines)} are left"] * len(lines), f"{story} prints {lines} and {said!r}"
            assert fault == "cut off" or len(lines) == ranks - 1, f"{story} prints {lines} and {said!r}"
            return transport, fault, "shrunk"
        if job.returncode == 0:
            assert (printed, said) == ("started\n", ""), f"{story} prints {printed!r} and {said!r}"
            return transport, fault, "right answer"
        assert "panicked" not in said and re.search(rf"\brank {victim}\b", said), f"{story} says {said!r}"
        return transport, fault, "rank named"


def main(first: int = 0, jobs: int = 200) -> None:
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run it through .ci/run soak"
    with ThreadPoolExecutor(AT_ONCE) as pool:
        endings = Counter(pool.map(run, range(first, first + jobs)))
    for (transport, fault, ending), count in sorted(endings.items()):
        print(f"{transport}  {fault:8} {ending:13} {count:3}")
    # Else the faults have missed their jobs.
    assert {fault for _, fault, ending in endings if ending == "rank named"} == {"killed", "paused", "cut off"}


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
