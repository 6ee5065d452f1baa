"""A LAN on one Linux machine: a network namespace for each rank, on a bridge.

They all vanish with the script. It needs `unshare`, `ip` and `tc`, and root or user namespaces.
"""

import os
import secrets
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("CONVOKE_BENCH_CACHE", Path.home() / ".cache/convoke-bench"))

# Stands in for ssh. The MPIs tell hosts apart by name.
SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
name=rank$((${1##*.} - 1))
shift
exec ip netns exec $name unshare --uts sh -c "hostname $name; $*"
"""


def call(line: str) -> str:
    return subprocess.run(line.split(), check=True, stdout=subprocess.PIPE, text=True).stdout


def address(rank: int) -> str:
    return f"192.0.2.{rank + 1}"


def isolate() -> None:
    """Starts the script again with `--inside`, in namespaces of its own."""
    unshare = ["unshare", "--map-root-user", "--net", "--mount"]
    os.execvp("unshare", [*unshare, sys.executable, "-B", sys.argv[0], "--inside", *sys.argv[1:]])


def make(ranks: range) -> None:
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # `ip netns` keeps its names in /run. This mount is seen only in our own mount namespace.
    call("mount -t tmpfs tmpfs /run")
    call("ip link add lan up type bridge")
    for rank in ranks:
        call(f"ip netns add rank{rank}")
        call(f"ip link add port{rank} up master lan type veth peer name eth0 netns rank{rank}")
        call(f"ip -n rank{rank} address add {address(rank)}/24 dev eth0")
        call(f"ip -n rank{rank} link set eth0 up")
        call(f"ip -n rank{rank} link set lo up")
        # Every kernel has Reno. BBR overruns the bucket, and its stalls swamp what is to be measured.
        call(f"ip -n rank{rank} route replace 192.0.2.0/24 dev eth0 congctl reno")


def queue(mbits: int | None) -> str:
    return f"tbf rate {mbits}mbit burst 32kb latency 20ms" if mbits else "pfifo limit 10000"


def limit(ranks: range, mbits: int | None) -> None:
    """Limits what each rank sends."""
    for rank in ranks:
        call(f"tc -n rank{rank} qdisc replace dev eth0 root {queue(mbits)}")


def run(ranks: range, words: list[str], folder: Path | None = None, transport: str = "tcp") -> str:
    """Runs a Convoke program on every rank, and returns what rank 0 prints."""
    job = {
        "CONVOKE_SIZE": str(len(ranks)),
        "CONVOKE_KEY": secrets.token_hex(32),
        "CONVOKE_COORDINATOR": f"{address(0)}:7400",
        "CONVOKE_TRANSPORT": transport,
    }
    with ExitStack() as stack:
        processes = []
        for rank in ranks:
            command = ["ip", "netns", "exec", f"rank{rank}", *words]
            environment = os.environ | job | {"CONVOKE_RANK": str(rank)}
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        said = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        sys.exit(f"{words[0]} failed")
    return said[0]


def mpis(ranks: range, folder: Path, program: str, words: list[str]) -> dict[str, Callable[[], str]]:
    """For each MPI, what runs a program that `peers` has built, and returns what that prints."""
    shell, hosts = folder / "shell", ",".join(map(address, ranks))
    shell.write_text(SHELL)
    shell.chmod(0o755)
    yields = int(len(ranks) > len(os.sched_getaffinity(0)))

    def mpi(name: str, options: str) -> str:
        launch = f"{CACHE}/{name}/bin/mpiexec -n {len(ranks)} {options} {CACHE}/{program}-{name} {' '.join(words)}"
        return call(f"timeout 600 {shell} {address(0)} {launch}")

    return {
        "Open MPI": lambda: mpi(
            "openmpi",
            f"--allow-run-as-root --host {hosts} --prtemca plm_ssh_agent {shell} --bind-to none"
            f" --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include eth0 --mca mpi_yield_when_idle {yields}",
        ),
        "MPICH": lambda: mpi(
            "mpich",
            f"-hosts {hosts} -iface eth0 -launcher ssh -launcher-exec {shell}"
            " -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp -genv FI_TCP_IFACE eth0",
        ),
    }
