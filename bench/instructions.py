#!/usr/bin/env python3
"""The instructions of one operation over shared memory, counted by callgrind. Linux only, as root.

One of two ranks runs under callgrind, and is then so slow that it seldom waits for the other. A count is the least of
three runs, for each case's first size, and is the mean of the two ranks'. It does not swing as times do, but
waits add to it on a busy machine.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from compare import CASES, CONVOKE, ONLY_LOOPBACK, PATTERNS, in_c, install, print_row

RUNS = 1000
# The operations of one rank in a run, where that is not one.
OPERATIONS = {"stream": 64, "deep": 32}
# It is told which rank to count, and where to write.
COUNTING = """[ "$CONVOKE_RANK" = "$0" ] || { shift; exec "$@"; }
file=$1 && shift
exec valgrind -q --tool=callgrind --toggle-collect='*counted*' --callgrind-out-file="$file" "$@"
"""


def count(rank: int, command: list[str]) -> int:
    with tempfile.NamedTemporaryFile() as file:
        job = [CONVOKE, "run", "-n", "2", "--transport", "shm", "sh", "-c", COUNTING, str(rank), file.name]
        subprocess.run([*ONLY_LOOPBACK, *job, *command], check=True, stdout=subprocess.DEVNULL)
        return int(re.findall(r"(?m)^totals: (\d+)$", Path(file.name).read_text())[0])


def main() -> None:
    install()
    cases = CASES + PATTERNS
    print_row("", *cases)
    print("|---" + "|--:" * len(cases) + "|")
    for side, program in ("Rust", [CONVOKE, "bench-rank"]), ("C", [in_c("bench")]):
        cells = []
        for case in cases:
            runs = RUNS // OPERATIONS.get(case, 1)
            total = sum(min(count(rank, [*program, "--repeat", str(runs), case]) for _ in range(3)) for rank in (0, 1))
            cells.append(f"{round(total / 2 / runs / OPERATIONS.get(case, 1), -1):,.0f}")
        print_row(side, *cells)


if __name__ == "__main__":
    main()
