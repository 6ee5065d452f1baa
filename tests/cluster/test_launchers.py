"""An unchanged program under Slurm, both MPI launchers, and the variables of a Kubernetes indexed job."""

import subprocess
import unittest
from contextlib import ExitStack

from host import PATIENCE, PROGRAMS, Word
from cluster import TEST_RANK, Lab, eventually
from launchers import MPICH, OPEN_MPI, start_slurm

TWO_JOBS: list[Word] = [TEST_RANK, "crowd", "then", "crowd"]
KEY = "1" * 64


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.lab = Lab(self.enterContext(ExitStack()))

    def completes(self, size: int, *launcher: Word, **variables: str) -> None:
        status, output, error = self.lab.login.outcome(*launcher, *TWO_JOBS, **variables)
        self.assertEqual((status, output), (0, f"sum {size * (size + 1) // 2}\n" * 2 * size), error)

    def fails(self, part: str, *command: Word, **variables: str) -> None:
        status, output, error = self.lab.login.outcome(*command, **variables)
        self.assertEqual((status != 0, "sum" in output, part in error), (True, False, True), error)
        eventually(lambda: not any(node.runs("test-rank") for node in self.lab.all))


class Mpi(Case):
    def test_mpich_needs_no_settings(self) -> None:
        self.completes(7, *MPICH, "-f", "nodes", "-n", "7")
        self.completes(4, *MPICH, "-hosts", "node1,node2", "-n", "4", transport="udp", interface="fast")

    def test_mpich_binds_ranks_and_their_children_are_jobs_of_their_own(self) -> None:
        self.completes(2, *MPICH, "-bind-to", "core", "-n", "2")
        output = self.lab.login.run(*MPICH, "-n", "2", TEST_RANK, "shell", f"CONVOKE_RANKS=3 {TEST_RANK} crowd")
        self.assertEqual(output, "sum 6\n" * 6)

    def test_mpich_on_one_host_stays_on_loopback(self) -> None:
        job = self.lab.login.start(*MPICH, "-n", "3", TEST_RANK, "circle", "600")
        assert job.stdout and job.stdout.readline() == "started\n"
        # The ranks inherit the launcher's own listener.
        lines = self.lab.login.run("ss", "-Hltunp").splitlines()
        sockets = [line.split()[4] for line in lines if "test-rank" in line and "mpiexec" not in line]
        self.assertEqual({socket.split(":")[0] for socket in sockets}, {"127.0.0.1"})

    def test_under_mpich_a_rank_that_leaves_ends_the_job(self) -> None:
        launcher = *MPICH, "-f", "nodes", "-n", "3"
        self.fails("rank 2", *launcher, TEST_RANK, "fail", "0")
        early = f"[ $PMI_RANK = 2 ] || exec {TEST_RANK} crowd"
        self.fails("not every process", *launcher, "sh", "-c", early, join_timeout="2")

    def test_under_mpich_a_host_that_is_cut_off_ends_the_ranks(self) -> None:
        job = self.lab.login.start(*MPICH, "-f", "nodes", "-n", "3", TEST_RANK, "circle", "600", liveness="2")
        assert job.stdout and job.stdout.readline() == "started\n"
        self.lab.nodes[1].cut()
        eventually(lambda: not any(node.runs("test-rank") for node in self.lab.nodes))

    def test_open_mpi_needs_a_coordinator_and_a_key(self) -> None:
        launcher = *OPEN_MPI, "--host", "node1:2,node2:2,node3:2", "-n", "6"
        self.fails("started by Open MPI's mpirun", *launcher, *TWO_JOBS)
        self.completes(6, *launcher, "-x", "CONVOKE_KEY", "-x", "CONVOKE_COORDINATOR=node1:7400", key=KEY)
        self.completes(6, *launcher, "-x", "CONVOKE_KEY", "-x", "CONVOKE_JOB=named", key=KEY)


class Kubernetes(Case):
    def test_pods_whose_names_resolve_late(self) -> None:
        job = {"key": KEY, "size": "3", "coordinator": "job-0.service:7400"}
        pods = [node.start(*TWO_JOBS, JOB_COMPLETION_INDEX=str(at), **job) for at, node in enumerate(self.lab.nodes)]
        with self.assertRaises(subprocess.TimeoutExpired):
            pods[1].wait(1)
        for node in self.lab.nodes:
            with node.hosts.open("a") as hosts:
                hosts.write("192.0.2.2 job-0.service\n")
        self.assertEqual([pod.communicate(timeout=PATIENCE) for pod in pods], [("sum 6\nsum 6\n", "")] * 3)


class Slurm(Case):
    def setUp(self) -> None:
        super().setUp()
        start_slurm(self.lab)

    def test_with_pmi2_it_needs_no_settings(self) -> None:
        for nodes in "-N1", "-N3":
            self.completes(4, "srun", "--quiet", "--mpi=pmi2", nodes, "-n4")
        self.fails("rank 2", "srun", "--mpi=pmi2", "-N3", TEST_RANK, "fail", "0")

    def test_a_program_in_c(self) -> None:
        tools, program = PROGRAMS.parent / "mpi/release/bin", self.lab.folder / "pi"
        subprocess.run([tools / "mpicc", PROGRAMS.parents[1] / "examples/mpi/pi.c", "-o", program], check=True)
        launchers: list[list[Word]] = [
            ["srun", "--mpi=pmi2", "-N3", "-n5"],
            ["salloc", "--quiet", "-N3", "-n6", tools / "mpiexec", "-n", "6"],
            [tools / "mpiexec", "-f", "nodes", "-n", "4"],
        ]
        for launcher in launchers:
            self.assertEqual(self.lab.login.run(*launcher, program), "pi is about 3.1415926536\n")
        self.lab.write("script", f"#!/bin/sh\n{tools}/mpirun -l hostname | sort\n{tools}/mpirun {program}")
        self.lab.login.run("sbatch", "--wait", "-N3", "-n6", "--ntasks-per-node=2", "--output=batch.log", "script")
        places = "".join(f"[{rank}] node{rank // 2 + 1}\n" for rank in range(6))
        self.assertEqual((self.lab.folder / "batch.log").read_text(), places + "pi is about 3.1415926536\n")

    def test_without_it_a_coordinator_and_a_key(self) -> None:
        self.fails("srun without --mpi=pmi2", "srun", "-N3", *TWO_JOBS)
        self.completes(5, "srun", "-N3", "-n5", key=KEY, coordinator="node1:7400")

    def test_in_an_allocation(self) -> None:
        script = (
            f"#!/bin/sh\nCONVOKE_RANKS=2 {TEST_RANK} crowd\n{TEST_RANK.with_name('convoke')} run -n 3 {TEST_RANK} crowd"
        )
        self.lab.write("script", script)
        self.lab.login.run("sbatch", "--wait", "-N3", "-n6", "--output=batch.log", "script")
        self.assertEqual((self.lab.folder / "batch.log").read_text(), "sum 3\n" * 2 + "sum 6\n" * 3)
        self.completes(6, "salloc", "--quiet", "-N3", "-n6", *MPICH)

    def typed(self, launcher: str, *lines: str) -> list[str]:
        """What each line's ranks print, and its status, in the shell that the `launcher` starts on a terminal."""
        script = [f"{line} >{at}.out 2>&1 </dev/null; echo status $? >>{at}.out" for at, line in enumerate(lines)]
        self.lab.write("typed", "\n".join([*script, "exit\n"]))
        session = f"stty rows 24 cols 80; {launcher}"
        # The terminal's input must stay open.
        self.lab.login.outcome(
            "sh",
            "-c",
            f"(echo . ./typed; until [ -e over ]; do sleep 0.1; done) | (script -qc '{session}' /dev/null; touch over)",
            ranks="2",
            SHELL="/bin/sh",
        )
        (self.lab.folder / "over").unlink()
        outputs = [(self.lab.folder / f"{at}.out").read_text().splitlines() for at in range(len(lines))]
        return [" ".join(line for line in output if line.startswith(("sum", "status"))) for output in outputs]

    def test_in_an_interactive_shell(self) -> None:
        job, inner = f"{TEST_RANK} crowd", "srun --overlap --overcommit -N1 -n3"
        alone, together = "sum 3 sum 3 status 0", "sum 6 sum 6 sum 6 status 0"
        for name, line in ("alone", job), ("plain", f"{inner} --mpi=none {job}"), ("pmi", f"{inner} --mpi=pmi2 {job}"):
            self.lab.write(name, f"#!/bin/sh\n{line}\n")
        batch = "sbatch --wait -w node2 -N1 -n3 --output=batch.log {0} >/dev/null; (cat batch.log; ! grep -q Error batch.log)"
        lines = {
            job: alone,
            f'echo "$({job})"': alone,
            f"{inner} --mpi=none {job}": "status 1",
            f"{inner} --mpi=pmi2 {job}": together,
            f"{MPICH[0]} -launcher fork -hosts localhost -n 3 {job}": together,
            batch.format("alone"): alone,
            batch.format("plain"): "status 1",
            batch.format("pmi"): together,
        }
        for launcher in "srun -n1", "srun -n3 --mpi=pmi2", "srun -n1 --mpi=pmi2", "salloc -w node1 -n3 srun":
            with self.subTest(launcher):
                outputs = self.typed(f"{launcher} -w node1 --pty bash --norc", *lines)
                self.assertEqual(dict(zip(lines, outputs, strict=True)), lines)

    def test_a_program_that_is_itself_given_a_terminal(self) -> None:
        line = f"stty rows 24 cols 80; srun --pty -n3 --mpi=pmi2 {TEST_RANK} crowd"
        output = self.lab.login.run("sh", "-c", f"sleep 2 | script -qc '{line}' /dev/null", SHELL="/bin/sh")
        self.assertIn("sum 6", output)
