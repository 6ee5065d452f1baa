#!/usr/bin/env python3
"""LAMMPS's melt on the C library, beside Open MPI and MPICH. Linux only, as root.

It takes the source that `.ci/run mpi` has fetched, and builds it once for each binary interface. The sides take turns,
and a ratio is as in compare.py.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from compare import CONVOKE, ONLY_LOOPBACK, PEERS, PREFIX, RUNS, install, output_of, print_row, ratio

SOURCE = Path(os.environ.get("CONVOKE_CACHE", Path.home() / ".cache/convoke")) / "outside/lammps"
CACHE = Path(os.environ.get("CONVOKE_BENCH_CACHE", Path.home() / ".cache/convoke-bench"))
# The files that a step runs through. To optimise the others would only double the time to build.
HOT = (
    "atom atom_vec atom_vec_atomic comm comm_brick domain fix_nve integrate memory modify my_page nbin nbin_standard "
    "neigh_list neighbor npair npair_half_bin_atomonly_newton pair pair_lj_cut timer verlet"
)


def build(mpi: str) -> None:
    program, prefix = CACHE / f"lammps-{mpi}", CACHE / mpi
    if program.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copytree(SOURCE / "src", f"{folder}/src")
        flags = f"CCFLAGS=-std=c++11 -I{prefix}/include $(if $(filter $*,{HOT}),-O2)"
        libraries = f"MPI_LIB=-L{prefix}/lib -Wl,-rpath,{prefix}/lib -lmpi"
        make = ["make", f"-j{os.cpu_count()}", "mpi", "CC=c++", "LINK=c++", flags, libraries]
        subprocess.run(make, cwd=source, check=True, stdout=subprocess.DEVNULL)
        shutil.copy(f"{source}/lmp_mpi", program)


def measure(run: str, rounds: int, script: str) -> None:
    link, ranks = run.split()
    words = ["-in", script, "-log", "none"]
    ours = [CONVOKE, "run", "-n", ranks, "--transport", link, "env", f"LD_LIBRARY_PATH={PREFIX}/lib"]
    took: dict[str, list[float]] = defaultdict(list)
    shares: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        said = "".join(
            f"C,{line}\n"
            for line in output_of([*ONLY_LOOPBACK, *ours, str(CACHE / "lammps-mpich"), *words]).splitlines()
        )
        said += output_of(["env", "CONVOKE_BENCH_PROGRAM=lammps", PEERS, link, ranks, *words])
        for side, seconds in re.findall(r"(?m)^(\w+),Loop time of (\S+)", said):
            took[side].append(float(seconds))
        for side, share in re.findall(r"(?m)^(\w+),Comm .*\| *(\S+)$", said):
            shares[side].append(float(share))
    best = min((side for side in took if side != "C"), key=lambda side: median(took[side]))
    cells = f"{median(took['C']):.2f}", f"{median(shares[best]):.0f}%", f"{ratio(took, 'C'):.2f}"
    print_row(f"`{run}`", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="how often to measure (%(default)s)")
    parser.add_argument("--cells", type=int, default=5, help="lattice cells along an edge (%(default)s)")
    parser.add_argument("--run", choices=RUNS, action="append", help="a link and a number of ranks, and not all")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.cells) < 1:
        parser.error("--rounds and --cells must be at least 1")
    install()
    build("mpich")
    build("openmpi")
    melt = (SOURCE / "examples/melt/in.melt").read_text().replace("0 10", f"0 {arguments.cells}")
    print_row("", "seconds", "the faster MPI's share of communication", "ratio")
    print("|---|--:|--:|--:|")
    with tempfile.NamedTemporaryFile("w") as script:
        print(re.sub(r"(?m)^thermo\s.*", "", re.sub(r"(?m)^run\s.*", "run 3000", melt)), file=script, flush=True)
        for run in arguments.run or RUNS:
            measure(run, arguments.rounds, script.name)


if __name__ == "__main__":
    main()
