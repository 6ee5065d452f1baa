"""Finding a job by its name, among hosts that are network namespaces. It needs one of its own around it.

Host `hub` has an interface on each of two subnets, and `left` and `right` have one each. No host has a
default route unless a test adds one.
"""

import re
import socket
import subprocess
import sys
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from host import PATIENCE, PROGRAMS, Host, Process

KEY, OTHER_KEY = "1" * 64, "2" * 64
PROGRAM = PROGRAMS / "test-rank", "crowd"


class Member(Host):
    def __init__(self, test: unittest.TestCase) -> None:
        super().__init__(test.enterContext(ExitStack()))
        self.test = test

    def connect(self, other: Host, interface: str, subnet: str) -> None:
        """This host gets the subnet's address 1, and the other 2."""
        self.wire(interface, other, interface)
        for number, host in enumerate([self, other], 1):
            host.ip(f"address add {subnet}.{number}/24 dev {interface}")

    def rank(self, job: str = "a", key: str = KEY, **variables: str) -> Process:
        return self.start(*PROGRAM, job=job, key=key, **variables)

    def launcher(self, external: int, *options: str, job: str = "a", key: str = KEY, local: int = 1) -> Process:
        """It is waiting when this returns."""
        file = Path(self.test.enterContext(tempfile.TemporaryDirectory()), "key")
        file.write_text(key)
        options = "-n", str(local), "--external", str(external), "--job", job, "--key-file", str(file), *options
        process = self.start(PROGRAMS / "convoke", "run", *options, *PROGRAM)
        assert process.stderr
        self.test.assertIn("waiting at", process.stderr.readline())
        return process


class Discovery(unittest.TestCase):
    def setUp(self) -> None:
        self.assertEqual([name for _, name in socket.if_nameindex()], ["lo"], "run it through .ci/run network")
        self.hub, self.left, self.right = Member(self), Member(self), Member(self)
        self.hub.connect(self.left, "west", "192.0.2")
        self.hub.connect(self.right, "east", "198.51.100")

    def complete(self, size: int, *processes: Process) -> None:
        for process in processes:
            output, error = process.communicate(timeout=PATIENCE)
            self.assertEqual(process.returncode, 0, error)
            self.assertEqual(set(output.splitlines()), {f"sum {size * (size + 1) // 2}"})

    def fails(self, process: Process, pattern: str) -> None:
        self.assertRegex(process.communicate(timeout=PATIENCE)[1], pattern)
        self.assertEqual(process.returncode, 1)

    def test_a_rank_asks_on_every_interface_with_and_without_a_default_route(self) -> None:
        for _ in range(2):
            for host in self.left, self.right:
                self.complete(2, host.launcher(1), self.hub.rank())
            self.hub.ip("route replace default via 192.0.2.2")

    def test_a_launcher_answers_on_every_interface_with_the_address_that_it_has_there(self) -> None:
        for host in self.left, self.right:
            self.complete(2, self.hub.launcher(1), host.rank())

    def test_a_rank_on_the_coordinators_host_can_be_reached_from_every_subnet(self) -> None:
        for host in self.left, self.right:
            self.complete(3, self.hub.launcher(2), self.hub.rank(rank="1"), host.rank())

    def test_rank_0_is_the_coordinator_and_may_start_last(self) -> None:
        for transport in "tcp", "udp":
            early = [self.hub.rank(transport=transport), self.left.rank(rank="1", transport=transport)]
            with self.assertRaises(subprocess.TimeoutExpired):
                early[0].wait(1)
            self.complete(3, self.left.rank(rank="0", size="3", transport=transport), *early)

    def test_an_interface_that_comes_up_during_the_search(self) -> None:
        late = Member(self)
        rank, job = late.rank(), self.hub.launcher(1)
        with self.assertRaises(subprocess.TimeoutExpired):
            rank.wait(1)
        self.hub.connect(late, "north", "203.0.113")
        self.complete(2, job, rank)

    def test_jobs_that_differ_in_name_or_key_do_not_disturb_each_other(self) -> None:
        # Two share a host, and the sizes tell them all apart.
        jobs = [(self.left, "a", KEY), (self.left, "b", KEY), (self.right, "a", OTHER_KEY)]
        launchers = [host.launcher(1, job=job, key=key, local=local) for local, (host, job, key) in enumerate(jobs, 1)]
        ranks = [self.hub.rank(job, key) for _, job, key in jobs]
        for size, processes in enumerate(zip(launchers, ranks, strict=True), 2):
            self.complete(size, *processes)

    def test_two_with_one_name_and_key_are_an_error(self) -> None:
        self.left.launcher(1)
        self.right.launcher(1)
        self.fails(
            self.hub.rank(), r"the coordinators at 192.0.2.2:\d+ and 198.51.100.2:\d+ have the same name and key"
        )

    def test_finding_none_is_an_error_with_the_likely_causes(self) -> None:
        self.hub.launcher(1)
        for rank in [self.left.rank(job, key, join_timeout="1") for job, key in [("b", KEY), ("a", OTHER_KEY)]]:
            self.fails(
                rank,
                "not running, has another name or key, .*, is on another subnet, or a firewall drops UDP port 7399",
            )

    def test_a_launcher_with_one_address_is_found_only_on_that_subnet(self) -> None:
        for address, inside in ("192.0.2.1", self.left), ("127.0.0.1", self.hub):
            job = self.hub.launcher(1, "--listen", f"{address}:0")
            self.assertNotIn(
                "0.0.0.0", [line.split()[4].split(":")[0] for line in self.hub.run("ss", "-Hltun").splitlines()]
            )
            self.fails(self.right.rank(join_timeout="1"), "no coordinator has answered")
            self.complete(2, job, inside.rank())

    def test_a_named_job_that_waits_for_nobody_listens_only_on_loopback(self) -> None:
        sockets = self.hub.run(PROGRAMS / "convoke", "run", "-n", "1", "--job", "a", "ss", "-Hltun")
        self.assertEqual({line.split()[4].split(":")[0] for line in sockets.splitlines()}, {"127.0.0.1"})

    def test_a_seek_returns_everyone_once(self) -> None:
        for host in self.left, self.left, self.right:
            host.launcher(1)
        self.right.launcher(1, job="b")
        # This one hears the question on three interfaces.
        self.hub.launcher(1)
        found = self.hub.run(PROGRAMS / "test-seeker", "a", key=KEY)
        self.assertCountEqual(re.findall("(.*):", found), ["192.0.2.2", "192.0.2.2", "198.51.100.2", "0.0.0.0"])

    def test_strangers_get_nothing_and_an_answer_is_no_longer_than_its_question(self) -> None:
        self.hub.launcher(1)
        ask = sys.executable, Path(__file__).with_name("ask.py"), "192.0.2.255", PROGRAMS / "test-seeker"
        self.assertEqual(self.left.run(*ask, "a", key=KEY), "51 for 51\n")
        for job, key in ("b", KEY), ("a", OTHER_KEY):
            self.assertEqual(self.left.run(*ask, job, key=key), "")
