"""Shared memory beside the network and beside another user. It needs a network namespace of its own."""

import os
import socket
import subprocess
import sys
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from host import PATIENCE, PROGRAMS, Host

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


class SharedMemory(unittest.TestCase):
    def setUp(self) -> None:
        self.assertEqual([name for _, name in socket.if_nameindex()], ["lo"], "run it through .ci/run network")

    def test_another_user_is_shut_out_and_the_doors_go_with_the_job(self) -> None:
        words = PROGRAMS / "convoke", "run", "-n", "2", "--transport", "shm", PROGRAMS / "test-rank", "circle", "4"
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as job:
            assert job.stdout
            self.assertEqual(job.stdout.readline(), "started\n")
            for user, outcome in (NOBODY, "shut out\n"), (os.getuid(), "let in\n"):
                call = [sys.executable, "-c", CALLER, str(user), doors()[0]]
                self.assertEqual(subprocess.check_output(call, text=True), outcome)
            self.assertEqual(job.wait(PATIENCE), 0)
        self.assertEqual(doors(), [])

    def test_one_job_uses_it_within_each_host_and_tcp_between_them(self) -> None:
        hosts = [Host(self.enterContext(ExitStack())) for _ in range(2)]
        hosts[0].wire("wire", hosts[1], "wire")
        for number, host in enumerate(hosts, 1):
            host.ip(f"address add 192.0.2.{number}/24 dev wire")
        key = Path(self.enterContext(tempfile.TemporaryDirectory()), "key")
        key.write_text("1" * 64)
        program = PROGRAMS / "test-rank", "mapped"
        options = "-n", "1", "--external", "3", "--job", "a", "--key-file", str(key)
        launcher = hosts[0].start(PROGRAMS / "convoke", "run", *options, *program)
        others = [hosts[rank // 2].start(*program, job="a", key="1" * 64, rank=str(rank)) for rank in (1, 2, 3)]
        for process in launcher, *others:
            output, error = process.communicate(timeout=PATIENCE)
            self.assertEqual(process.returncode, 0, error)
            self.assertGreater(int(output), 0)
