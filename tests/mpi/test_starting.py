"""`mpiexec`, the other ways to start and to build, and the examples in C."""

import re

from installed import MPICH, MPIEXEC, PREFIX, ROOT, STRICT, Case, output, run

EXAMPLES = ROOT / "examples/mpi"
RUST_SENSORS = ROOT / "target/debug/examples/sensors"
PI = "pi is about 3.1415926536\n"
WHO = """#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  int rank, size, flag, *program;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &flag);
  printf("%d/%d %d %s %s\\n", rank, size, *program, argc > 1 ? argv[1] : "-", getenv("WORD") ? getenv("WORD") : "-");
  return MPI_Finalize();
}
"""


class Starting(Case):
    def test_the_examples_are_right(self) -> None:
        for name, sizes, expected in [
            ("pi", [1, 3], PI),
            ("matvec", [1, 4], "0 of 301 elements are wrong\n"),
            ("cannon", [9], "0 of 20736 elements are wrong\n"),
        ]:
            program = self.build(EXAMPLES / f"{name}.c")
            for size in sizes:
                self.assertEqual(output(MPIEXEC, "-n", size, program), expected)

    def test_a_program_that_is_started_alone_is_a_job_of_one(self) -> None:
        self.assertEqual(output(self.build(self.write("who.c", WHO)), CONVOKE_RANKS="3"), "0/1 0 - -\n")

    def test_programs_have_their_own_arguments_and_variables(self) -> None:
        who = self.build(self.write("who.c", WHO))
        options = ["--oversubscribe", "--allow-run-as-root", "-x", "WORD=a", "-host", "localhost:8", "-np", "2"]
        second = ["-env", "WORD", "b", "-wdir", str(self.folder), who.name, "-n"]
        lines = output(PREFIX / "bin/mpirun", *options, who, ":", "-n", "1", *second).splitlines()
        self.assertEqual(sorted(lines), ["0/3 0 - a", "1/3 0 - a", "2/3 1 -n b"])

    def test_other_hosts_get_the_variables_and_their_own_programs(self) -> None:
        who, ssh = self.build(self.write("who.c", WHO)), self.write("ssh", 'shift; exec env -u WORD sh -c "$*"\n')
        hosts = ["-f", str(self.write("hosts", "127.0.0.2 slots=2\r\nme@127.0.0.3\r\n")), "-launcher-exec", f"sh {ssh}"]
        lines = output(MPIEXEC, *hosts, "-n", "2", who, "x", ":", "-n", "1", who, "y", WORD="c").splitlines()
        self.assertEqual(sorted(lines), ["0/3 0 x c", "1/3 0 x c", "2/3 1 y c"])

    def test_a_wrapper_that_has_the_library_loaded_passes_its_rank_on(self) -> None:
        who, library = self.build(self.write("who.c", WHO)), f"LD_PRELOAD={PREFIX}/lib/libmpi.so.12"
        lines = output(MPIEXEC, "-n", "2", "-x", library, "sh", "-c", f"{who}; true").splitlines()
        self.assertEqual(sorted(lines), ["0/2 0 - -", "1/2 0 - -"])

    def test_it_runs_under_mpichs_launcher_and_gives_figures_under_ours(self) -> None:
        program = self.build(EXAMPLES / "pi.c")
        self.assertEqual(output(MPICH / "bin/mpiexec", "-iface", "lo", "-n", "3", program), PI)
        self.assertIn('"messages_received":1', output(MPIEXEC, "--stats", "--json", "-n", "2", program))

    def test_a_program_that_was_built_for_mpich_runs_under_either_name(self) -> None:
        program = self.folder / "pi"
        output("cc", *STRICT, f"-I{MPICH}/include", EXAMPLES / "pi.c", f"-L{MPICH}/lib", "-lmpi", "-o", program)
        self.assertEqual(output(MPIEXEC, "-n", "2", program, LD_LIBRARY_PATH=f"{PREFIX}/lib"), PI)
        self.assertTrue((PREFIX / "lib/libmpich.so.12").samefile(PREFIX / "lib/libmpi.so.12"))

    def test_c_and_rust_ranks_get_the_same_bits(self) -> None:
        own = self.build(EXAMPLES / "sensors.c")
        [expected] = set(re.findall("checksum .*", output(MPIEXEC, "-n", "5", RUST_SENSORS)))
        for first, second in (own, RUST_SENSORS), (RUST_SENSORS, own):
            said = output(MPIEXEC, "-n", "2", first, ":", "-n", "3", second)
            self.assertEqual(re.findall("checksum .*", said), [expected] * 5)

    def test_a_timeout_ends_the_job(self) -> None:
        result = run(MPIEXEC, "-n", "2", "sleep", "600", MPIEXEC_TIMEOUT="1")
        self.assertEqual((result.returncode != 0, "has run for 1 s" in result.stdout), (True, True))

    def test_a_missing_program_is_named(self) -> None:
        result = run(MPIEXEC, "-n", "2", "no-such-program")
        self.assertEqual((result.returncode, 'cannot start "no-such-program"' in result.stdout), (127, True))
