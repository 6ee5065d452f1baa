"""The oracle's program in C, on our library and on MPICH."""

import generate
import sides
from compare import differences
from installed import MPICH, MPIEXEC, PREFIX, ROOT, STRICT, Case, output

SOURCES = sorted((ROOT / "tests/oracle/mpi").glob("*.c"))


class Scenarios(Case):
    def test_they_agree_with_mpich(self) -> None:
        ours, theirs, total = self.folder / "ours", self.folder / "theirs", 0
        output(PREFIX / "bin/mpicc", *STRICT, *SOURCES, "-o", ours)
        output(MPICH / "bin/mpicc", "-cc=cc", f"-Wl,-rpath,{MPICH}/lib", *STRICT, *SOURCES, "-o", theirs)
        for size in generate.SIZES:
            with self.subTest(ranks=size):
                scenarios = generate.scenarios(size)
                total += len(scenarios)
                sides.write(self.folder, scenarios)
                self.assertEqual(output(MPIEXEC, "-n", size, ours, self.folder), "")
                for file in self.folder.glob("mpi-*"):
                    file.rename(file.with_name(file.name.replace("mpi", "convoke")))
                sides.launch("mpi", self.folder, size, theirs)
                self.assertEqual(list(differences(self.folder, scenarios))[:20], [])
        print(f"{total} scenarios", end=" ", flush=True)
