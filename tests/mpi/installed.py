"""The MPI that `mpi/install` has laid out under $CONVOKE_MPI, and MPICH under $MPICH."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ["CONVOKE_MPI"])
MPICH = Path(os.environ["MPICH"])
MPIEXEC = PREFIX / "bin/mpiexec"
STRICT = ["-std=c11", "-g", "-Wall", "-Wextra", "-Werror"]


def run(*command: str | int | Path, cwd: Path | None = None, **env: str) -> subprocess.CompletedProcess[str]:
    """Its two streams are one. Launchers end their ranks on SIGTERM, which `timeout` sends and `subprocess` would not."""
    return subprocess.run(
        ["timeout", "1800", *map(str, command)],
        cwd=cwd,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def output(*command: str | int | Path, cwd: Path | None = None, **env: str) -> str:
    result = run(*command, cwd=cwd, **env)
    assert result.returncode == 0, f"{command} failed with {result.returncode}:\n{result.stdout[-6000:]}"
    return result.stdout


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def build(self, source: Path, compiler: str = "mpicc") -> Path:
        program = self.folder / f"{source.stem}-{compiler}"
        output(PREFIX / "bin" / compiler, *STRICT, source, "-o", program)
        return program

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name
