"""mpi4py's own tests, on both interfaces, beside their results on MPICH."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

from installed import MPICH, MPIEXEC, PREFIX, ROOT, Case, output, run
from sides import OVER_TCP

# `.ci/run` has put the source package there, and installed the wheel in our prefix, which is a virtual environment.
SOURCE = Path(os.environ["OUTSIDE"]) / "mpi4py"
PYTHON = PREFIX / "bin/python"
# Spawning and fault tolerance.
MODULES = "spawn|dynproc|util_pool|ulfm"
# Its own runner prints no line for a test of which a part has failed.
RUNNER = """
import contextlib, os, sys, unittest
sys.path.insert(0, "test")
import main
results, stop = {}, unittest.TextTestResult.stopTest
def note(self, test):
    has = lambda found: any(getattr(it, "test_case", it) is test for it, _ in found[-100:])
    results[test.id()] = "failed" if has(self.failures) or has(self.errors) else "skipped" if has(self.skipped) else "passed"
    stop(self, test)
unittest.TextTestResult.stopTest = note
with contextlib.suppress(SystemExit):
    main.main(module=None, argv=["main", "--no-builddir", *sys.argv[2:]])
with open(os.path.join(sys.argv[1], str(os.getpid())), "w") as file:
    file.writelines(f"{name} {result}\\n" for name, result in results.items())
"""


class Mpi4py(Case):
    def results(self, name: str, ranks: int, launcher: list[str | Path], **env: str) -> dict[str, str]:
        """Each test's worst result on any rank."""
        folder = self.folder / f"{name}-{ranks}"
        folder.mkdir()
        filters = ["-e", rf"test_({MODULES})\.py"]
        result = run(*launcher, "-n", ranks, PYTHON, "-c", RUNNER, folder, *filters, cwd=SOURCE, **env)
        self.assertEqual((result.returncode, len(list(folder.iterdir()))), (0, ranks), result.stdout[-3000:])
        lines = [line.split() for file in folder.iterdir() for line in file.read_text().splitlines()]
        results = dict(sorted(((test, end) for test, end in lines), key=lambda it: "spf".index(it[1][0])))
        print(f"\n{name} on {ranks}: {dict(sorted(Counter(results.values()).items()))}", end=" ", file=sys.stderr)
        return results

    def test_it_passes_wherever_it_does_on_mpich(self) -> None:
        build = self.folder / "standard"
        standard = {"MPI4PY_BUILD_MPIABI": "1", "MPI4PY_BUILD_MPICC": f"{PREFIX}/bin/mpicc_abi", "CFLAGS": "-O0"}
        output("cp", "-r", SOURCE, self.folder / "source")
        install = ["-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "--target", str(build)]
        output(PYTHON, *install, self.folder / "source", cwd=None, **standard)
        on_standard = {"PYTHONPATH": str(build), "MPI4PY_MPIABI": "mpiabi"}
        probe = "from mpi4py import MPI; print(MPI.Get_library_version())"
        self.assertIn("the standard binary interface", output(PYTHON, "-c", probe, cwd=None, **on_standard))
        for ranks in 1, 2, 3:
            mpich = {"MPI4PY_LIBMPI": f"{MPICH}/lib/libmpi.so.12"} | (OVER_TCP if ranks > 2 else {})
            theirs = self.results("MPICH", ranks, [MPICH / "bin/mpiexec", "-iface", "lo"], **mpich)
            passed = [test for test, result in theirs.items() if result == "passed"]
            self.assertGreater(len(passed), 1400)
            for name, env in ("wheel", {}), ("standard", on_standard):
                with self.subTest(name, ranks=ranks):
                    ours = self.results(name, ranks, [MPIEXEC], **env)
                    self.assertEqual({test: ours.get(test) for test in passed if ours.get(test) != "passed"}, {})

    def test_the_readmes_lines_and_the_example(self) -> None:
        lines = re.findall(r"(?m)^\S*mpiexec .*\.py\b", (ROOT / "README.md").read_text())
        [words] = [line.replace("~/mpi", str(PREFIX)).split() for line in lines]
        self.assertEqual(output(*words, cwd=ROOT), "78498 primes are below 1000000\n")
