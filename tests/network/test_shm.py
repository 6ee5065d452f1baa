"""Shared memory beside the network. It needs a network namespace of its own."""

import socket
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from host import PATIENCE, PROGRAMS, Host


class SharedMemory(unittest.TestCase):
    def setUp(self) -> None:
        self.assertEqual([name for _, name in socket.if_nameindex()], ["lo"], "run it through .ci/run network")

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
