"""The programs in `c/`."""

import re
from collections.abc import Iterator
from pathlib import Path

from installed import MPIEXEC, Case, output, run

SOURCES = Path(__file__).parent / "c"


def cases(source: Path) -> Iterator[tuple[str, int, int]]:
    """The name of each, a number of ranks, and where it starts in its file."""
    found = list(re.finditer(r"(?m)^CASE\((\w+), \w+, ([\d, ]+)\)", source.read_text()))
    assert found
    return ((case[1], int(ranks), case.start()) for case in found for ranks in case[2].split(","))


class Cases(Case):
    def succeed_in_silence(
        self, name: str, *options: str, compiler: str = "mpicc", wrapper: tuple[str, ...] = ()
    ) -> None:
        program = self.build(SOURCES / name, compiler)
        for case, ranks, _ in cases(SOURCES / name):
            if compiler == "mpicc" or case != "the_old_names_are_taken":
                with self.subTest(case, ranks=ranks):
                    self.assertEqual(
                        output(*wrapper, MPIEXEC, *options, "-n", ranks, program, case, cwd=self.folder), ""
                    )

    def test_messages(self) -> None:
        self.succeed_in_silence("messages.c")

    def test_messages_over_tcp_on_the_standard_interface(self) -> None:
        self.succeed_in_silence("messages.c", "--transport", "tcp", compiler="mpicc_abi")

    def test_collectives(self) -> None:
        self.succeed_in_silence("collectives.c")

    def test_windows(self) -> None:
        self.succeed_in_silence("windows.c")

    def test_windows_over_tcp_on_the_standard_interface(self) -> None:
        self.succeed_in_silence("windows.c", "--transport", "tcp", compiler="mpicc_abi")

    def test_files(self) -> None:
        (self.folder / "small").mkdir()
        with_small_disk = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none small && exec "$@"', "-"
        for compiler in "mpicc", "mpicc_abi":
            self.succeed_in_silence("files.c", compiler=compiler, wrapper=with_small_disk)

    def test_objects(self) -> None:
        for compiler in "mpicc", "mpicc_abi":
            self.succeed_in_silence("objects.c", compiler=compiler)

    def test_mistakes_are_named(self) -> None:
        source = SOURCES / "mistakes.c"
        program, text = self.build(source), source.read_text()
        for case, ranks, start in cases(source):
            with self.subTest(case, ranks=ranks):
                comment = re.compile(r"/\* (says|warns): (.*) \*/").search(text, start)
                assert comment
                line = text.count("\n", 0, comment.start()) + 1
                result = run(MPIEXEC, "-n", ranks, program, case)
                self.assertRegex(result.stdout, comment[2].replace("@", rf"\S*mistakes\.c:{line}"))
                self.assertEqual(result.returncode == 0, comment[1] == "warns", result.stdout)
