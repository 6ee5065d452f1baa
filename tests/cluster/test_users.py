"""Shared memory beside another user. Only root can become one, so it needs `in_cluster`."""

import socket
import subprocess
import sys
import unittest
from pathlib import Path

from cluster import ME, expose
from host import PATIENCE, PROGRAMS

NOBODY = 65534
# Calls a door as the user in its first argument, and prints whether the rank hangs up.
CALLER = """
import os, socket, sys
os.setuid(int(sys.argv[1]))
line = socket.socket(socket.AF_UNIX)
line.connect("\\0" + sys.argv[2])
line.settimeout(0.5)
try:
    print("shut out" if line.recv(1) == b"" else "told something")
except TimeoutError:
    print("let in")
"""


def doors() -> list[str]:
    names = [line.split()[-1] for line in Path("/proc/net/unix").read_text().splitlines()]
    return sorted({name[1:] for name in names if name.startswith("@convoke-")})


class Users(unittest.TestCase):
    def setUp(self) -> None:
        self.assertEqual([name for _, name in socket.if_nameindex()], ["lo"], "run it through .ci/run cluster")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        expose(PROGRAMS)

    def test_another_user_is_shut_out_and_the_doors_go_with_the_job(self) -> None:
        words = PROGRAMS / "convoke", "run", "-n", "2", "--transport", "shm", PROGRAMS / "test-rank", "circle", "4"
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, user=ME) as job:
            assert job.stdout
            self.assertEqual(job.stdout.readline(), "started\n")
            for user, outcome in (NOBODY, "shut out\n"), (ME, "let in\n"):
                call = [sys.executable, "-c", CALLER, str(user), doors()[0]]
                self.assertEqual(subprocess.check_output(call, text=True), outcome)
            self.assertEqual(job.wait(PATIENCE), 0)
        self.assertEqual(doors(), [])

    def test_ranks_that_all_call_each_other_at_once_hand_over_more_files_than_a_user_may(self) -> None:
        for limit in "1024:", "1024:1024":
            words = "prlimit", f"--nofile={limit}", PROGRAMS / "convoke", "run", "-n", "64", "--transport", "shm"
            subprocess.run([*words, PROGRAMS / "test-rank", "all-at-once"], user=ME, check=True, timeout=PATIENCE)
