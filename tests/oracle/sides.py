"""Running scenarios on MPICH and on Convoke, all of one size in one launch."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import values
from scenario import Scenario, Step

RELEASE = Path(__file__).resolve().parents[2] / "target/release"
# With more ranks than cores, MPICH's shared memory takes milliseconds for each message.
OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}


@dataclass
class Result:
    answers: list[int]
    output: bytes


def write(folder: Path, scenarios: Sequence[Scenario]) -> None:
    (folder / "values").write_bytes(values.content())
    for rank in range(scenarios[0].size):
        lines = (f"{step}\n" for scenario in scenarios for step in scenario.steps[rank])
        (folder / f"script-{rank}").write_text("".join(lines))


def launch(side: str, folder: Path, size: int, in_c: Path = RELEASE / "oracle-mpi") -> None:
    commands: dict[str, list[str | Path]] = {
        "mpi": [f"{os.environ['MPICH']}/bin/mpiexec", "-iface", "lo", "-bind-to", "none", "-n", str(size), in_c],
        "convoke": [RELEASE / "convoke", "run", "-n", str(size), RELEASE / "oracle-rank"],
    }
    # Both launchers end their ranks on SIGTERM, which `timeout` sends and `subprocess` would not.
    command = ["timeout", "600", *commands[side], folder]
    subprocess.run(command, env=os.environ | OVER_TCP, stdin=subprocess.DEVNULL, check=True)


def results(side: str, folder: Path, rank: int, steps: Sequence[Step]) -> Iterator[Result]:
    lines = (folder / f"{side}-answers-{rank}").read_text().splitlines()
    outputs = folder / f"{side}-outputs-{rank}"
    assert outputs.stat().st_size == sum(step.output_bytes for step in steps), f"{outputs} has the wrong length"
    with outputs.open("rb") as file:
        for step, line in zip(steps, lines, strict=True):
            yield Result([int(word) for word in line.split()], file.read(step.output_bytes))
