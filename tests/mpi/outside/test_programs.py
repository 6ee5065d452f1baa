"""Intel's benchmarks, LAMMPS, HDF5, and the build systems that look for an MPI."""

import os
import re
import struct
from pathlib import Path

from installed import MPICH, MPIEXEC, PREFIX, ROOT, STRICT, Case, output

OUTSIDE = Path(os.environ["OUTSIDE"])
PATH = f"{PREFIX}/bin:{os.environ['PATH']}"
PI = ROOT / "examples/mpi/pi.c"


class Programs(Case):
    def test_intels_benchmarks_run_to_their_end(self) -> None:
        for name, least in ("IMB-MPI1", 17), ("IMB-NBC", 12), ("IMB-RMA", 15):
            for ranks in 2, 3:
                with self.subTest(name, ranks=ranks):
                    command = [str(OUTSIDE / "imb" / name), "-npmin", str(ranks), "-iter", "20"]
                    said = output(MPIEXEC, "-n", ranks, *command, LD_LIBRARY_PATH=f"{PREFIX}/lib")
                    self.assertIn("All processes entering MPI_Finalize", said)
                    self.assertGreaterEqual(said.count("# Benchmarking"), least)
                    self.assertNotIn("convoke:", said)

    def test_lammps_prints_mpichs_energies(self) -> None:
        def energies(*launcher: str | Path, **env: str) -> list[str]:
            melt = OUTSIDE / "lammps/examples/melt/in.melt"
            said = output(*launcher, self.folder / "src/lmp_mpi", "-in", melt, "-log", "none", cwd=self.folder, **env)
            self.assertIn(f"on {launcher[-1]} procs", said)
            self.assertNotIn("convoke:", said)
            return re.findall(r"(?m)^ +\d+(?: +\S+){5} *$", said)

        output("cp", "-r", OUTSIDE / "lammps/src", self.folder)
        output("make", f"-j{os.cpu_count()}", "mpi", "CCFLAGS=-O1 -std=c++11", cwd=self.folder / "src", PATH=PATH)
        for ranks in "1", "2", "4":
            theirs = energies(MPICH / "bin/mpiexec", "-iface", "lo", "-n", ranks, LD_LIBRARY_PATH=f"{MPICH}/lib")
            self.assertEqual(len(theirs), 6)
            self.assertEqual(energies(MPIEXEC, "-n", ranks), theirs)

    def test_parallel_hdf5_writes_what_a_serial_reader_finds(self) -> None:
        hdf5, program = Path(os.environ["HDF5"]), self.folder / "write"
        source = Path(__file__).with_name("hdf5.c")
        output(
            PREFIX / "bin/mpicc",
            *STRICT,
            "-isystem",
            hdf5 / "include",
            source,
            hdf5 / "lib/libhdf5.so",
            f"-Wl,-rpath,{hdf5}/lib",
            "-o",
            program,
        )
        self.assertRegex(output(MPIEXEC, "-n", "4", program, cwd=self.folder), r"\AConvoke.*\n\Z")
        for name in "plain", "chunked", "compressed":
            output(hdf5 / "bin/h5dump", "-d", name, "-b", "LE", "-o", name, "grid.h5", cwd=self.folder)
            self.assertEqual((self.folder / name).read_bytes(), struct.pack("<120000i", *range(120000)))

    def runs(self, program: Path) -> None:
        self.assertEqual(output(MPIEXEC, "-n", "2", program), "pi is about 3.1415926536\n")

    def test_cmake_finds_it(self) -> None:
        self.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(pi C CXX)\nfind_package(MPI 5.0 REQUIRED)\n"
            f'add_executable(pi "{PI}")\ntarget_link_libraries(pi MPI::MPI_C)\n',
        )
        output("cmake", "-S", self.folder, "-B", self.folder / "build", PATH=PATH)
        output("cmake", "--build", self.folder / "build", PATH=PATH)
        self.runs(self.folder / "build/pi")

    def test_meson_finds_it(self) -> None:
        project = "project('pi', 'c', 'cpp')\ndependency('mpi', language: 'cpp')\n"
        self.write(
            "meson.build", f"{project}executable('pi', '{PI}', dependencies: dependency('mpi', language: 'c'))\n"
        )
        output("meson", "setup", "build", cwd=self.folder, PATH=PATH)
        output("meson", "compile", "-C", "build", cwd=self.folder, PATH=PATH)
        self.runs(self.folder / "build/pi")

    def test_pkg_config_finds_it(self) -> None:
        for name in "mpi", "mpi_abi":
            flags = output("pkg-config", "--cflags", "--libs", name, PKG_CONFIG_PATH=f"{PREFIX}/lib/pkgconfig")
            output("cc", PI, *flags.split(), "-o", self.folder / "pi")
            self.runs(self.folder / "pi")
