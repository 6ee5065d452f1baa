"""Our two headers and libraries, beside MPICH's."""

import re
from pathlib import Path

from installed import MPICH, PREFIX, ROOT, Case, output

INTERFACES = {"libmpi.so.12": [], "libmpi_abi.so.1": ["-DMPI_ABI"]}
# MPICH's own extensions, markers, and names of the functions that its tools can intercept.
PRIVATE = re.compile(
    r"MPI_(\w+_T\b(?<!\d_T)|\w+F08_T|\w*INCLUDED|H_ABI|ABI|FILE_DEFINED|T_\w+_INVALID(?<!ERR_INVALID))$"
)
FIELDS = ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR"]


def symbols(library: Path) -> set[str]:
    return set(re.findall(r"(?m) (P?MPI_\w+)$", output("nm", "-D", "--defined-only", library)))


class Interface(Case):
    def expand(self, prefix: Path, *flags: str) -> str:
        source = self.write("header.c", "#include <mpi.h>\n")
        return output("cc", "-E", "-P", f"-I{prefix}/include", *flags, source)

    def facts(self, prefix: Path, library: str) -> dict[str, str]:
        """Every constant's value and size, every type's size, and the layout of a status."""
        text = self.expand(prefix, "-dD", *INTERFACES[library])
        names = re.findall(r"(?m)^#define (MPI_[A-Z0-9_]+) ", text)
        members = "".join(re.findall(r"enum[^{;(]*(\{[^}]*)\}", text))
        names += re.findall(r"[{,]\s*(MPI_[A-Z0-9_]+)", members)
        # The others are addresses and strings.
        is_number = re.compile(r"(?!.*_FMT_|.*DUP_FN)" if library == "libmpi.so.12" else "").match
        names = [name for name in names if not PRIVATE.match(name)]
        types = re.findall(r"(?:typedef[^;(){]*|\})[ *](MPI_\w+);", text)
        facts = {name: f"(long)({name})" if is_number(name) else "0L" for name in names}
        facts |= {
            f"sizeof:{name}": f"sizeof({name})" for name in [*filter(is_number, names), *types] if "_fn" not in name
        }
        facts |= {f"status:{field}": f"offsetof(MPI_Status, {field})" for field in FIELDS}
        lines = "".join(f'printf("{name} %ld\\n", {value});\n' for name, value in facts.items())
        source = self.write(
            "facts.c", f"#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main() {{{lines}}}"
        )
        output("cc", f"-I{prefix}/include", *INTERFACES[library], source, "-o", self.folder / "facts")
        return dict(line.split() for line in output(self.folder / "facts").splitlines())

    def test_every_constant_size_and_layout_is_mpichs(self) -> None:
        self.maxDiff = None
        for library in INTERFACES:
            with self.subTest(library):
                theirs = self.facts(MPICH, library)
                self.assertGreater(len(theirs), 700)
                self.assertEqual(self.facts(PREFIX, library), theirs)

    def test_every_function_is_declared_as_mpich_does(self) -> None:
        """A compiler refuses a declaration that differs from one before it."""
        declaration = re.compile(r"(?m)^((?:typedef |(?!typedef))\w+ \(?(P?MPI_\w+)\)? ?\([^;]*\))\s*;")
        for flags in INTERFACES.values():
            ours, theirs = (declaration.findall(self.expand(prefix, *flags)) for prefix in (PREFIX, MPICH))
            self.assertEqual({name for _, name in ours}, {name for _, name in theirs})
            self.assertGreater(len(ours), 1300)
            source = self.write(
                "both.c", "#include <mpi.h>\n" + "".join(f"#undef {name}\n{text};\n" for text, name in ours)
            )
            output("cc", "-fsyntax-only", f"-I{MPICH}/include", *flags, source)

    def test_every_symbol_is_exported(self) -> None:
        for library in INTERFACES:
            self.assertEqual(symbols(MPICH / "lib" / library) - symbols(PREFIX / "lib" / library), set())
            self.assertIn(f"soname: [{library}]", output("readelf", "-d", PREFIX / "lib" / library))

    def test_the_headers_suit_old_c_and_cpp(self) -> None:
        source = self.write(
            "program.c", "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }\n"
        )
        for compiler, language in ("mpicc", "-std=c99"), ("mpicxx", "-std=c++11"), ("mpicxx_abi", "-std=c++20"):
            output(
                PREFIX / "bin" / compiler,
                language,
                "-pedantic",
                "-Wall",
                "-Werror",
                source,
                "-o",
                self.folder / "program",
            )
            self.assertEqual(output(self.folder / "program"), "")

    def test_the_manual_lists_what_is_absent(self) -> None:
        rows = (ROOT / "mpi/interface.txt").read_text().partition("[functions absent]\n")[2].splitlines()
        absent = {"MPI_" + row.split()[0] for row in rows}
        section = (ROOT / "docs/c-and-python.md").read_text().partition("## Absent\n")[2].partition("\n## ")[0]
        table = "".join(line for line in section.splitlines() if line.startswith("|"))
        patterns = [name.replace("*", ".*") for name in re.findall(r"`(MPI_[\w*]+)`", table)]
        self.assertEqual({name for name in absent if not re.fullmatch("|".join(patterns), name)}, set())
        self.assertEqual([it for it in patterns if not any(re.fullmatch(it, name) for name in absent)], [])
