"""`convoke run --hosts`, through a real ssh."""

import unittest
from contextlib import ExitStack

from host import PATIENCE, Process, Word
from cluster import CONVOKE, TEST_RANK, Lab, eventually


class Run(unittest.TestCase):
    def setUp(self) -> None:
        self.lab = Lab(self.enterContext(ExitStack()))

    def command(self, options: str, *words: Word) -> list[Word]:
        return [CONVOKE, "run", "--hosts", "nodes", *options.split(), *words]

    def completes(self, size: int, options: str = "", program: Word = TEST_RANK) -> None:
        output = self.lab.login.run(*self.command(f"-n {size} {options}", program, "crowd", "then", "circle", "0"))
        self.assertEqual(output, f"sum {size * (size + 1) // 2}\n" * size)

    def circling(self) -> Process:
        job = self.lab.login.start(*self.command("-n 3 --liveness 2", TEST_RANK, "circle", "600"))
        assert job.stdout
        self.assertEqual(job.stdout.readline(), "started\n")
        return job

    def test_with_one_connection_for_each_host_and_nothing_installed(self) -> None:
        self.completes(7)
        for node in self.lab.nodes:
            self.assertEqual(node.log.read_text().count("Accepted"), 1)
            self.assertEqual(len(list(node.home.glob(".cache/convoke/*"))), 1)
            eventually(lambda: node.runs("'convoke.*'") == 0)  # noqa: B023

    def test_the_launchers_host_takes_part_by_either_name(self) -> None:
        self.lab.write("nodes", ":\nnode1\nlogin\nnode2")
        for transport in "tcp", "udp":
            self.completes(4, f"--transport {transport}")

    def test_over_ipv6_alone(self) -> None:
        self.lab.write("nodes", ":\n2001:db8::2\n[2001:db8::3]:2")
        for node in self.lab.all:
            node.firewall("meta nfproto ipv6")
        for transport in "tcp", "udp":
            self.completes(4, f"--transport {transport}")

    def test_a_program_that_the_hosts_lack_is_sent(self) -> None:
        program = self.lab.folder / "private/program"
        self.lab.login.run("cp", TEST_RANK, program)
        status, _, error = self.lab.login.outcome(*self.command("-n 3", program))
        self.assertEqual(status, 127, error)
        self.completes(3, "--send", program)

    def test_behind_firewalls(self) -> None:
        for node in self.lab.all:
            node.firewall("tcp dport 22", "iif fast th dport 7400-7402")
        status, _, error = self.lab.login.outcome(*self.command("-n 3 --join-timeout 1", TEST_RANK, "crowd"))
        self.assertEqual((status, "a firewall is in the way" in error), (1, True), error)
        for options in "--interface fast", "--interface ib0,198.51.100.0/24 --transport udp":
            self.completes(9, f"--ports 7400-7402 {options}")
        error = self.lab.login.outcome(*self.command("-n 12 --interface fast --ports 7400-7402", TEST_RANK))[2]
        self.assertIn("every port of the range", error)

    def test_a_job_with_the_same_key_and_port_on_a_node_is_left_alone(self) -> None:
        options = "--key-file key --ports 7400-7410"
        other = self.lab.nodes[0].start(
            CONVOKE, "run", *f"-n 1 --external 2 --listen 0.0.0.0:7400 {options}".split(), TEST_RANK, "crowd"
        )
        assert other.stderr
        self.assertIn("waiting at", other.stderr.readline())
        self.completes(3, options)

    def test_a_host_that_is_killed_is_named(self) -> None:
        job = self.circling()
        self.lab.nodes[1].kill()
        self.assertRegex(job.communicate(timeout=PATIENCE)[1], "rank 1 failed with the loss of its host node2")
        self.assertEqual([job.returncode, self.lab.nodes[0].runs("test-rank")], [255, 0])

    def test_a_host_that_is_cut_off_ends_the_job_on_both_sides(self) -> None:
        job = self.circling()
        self.lab.nodes[1].cut()
        self.assertRegex(job.communicate(timeout=PATIENCE)[1], "rank 1 (has been silent|failed with the loss)")
        self.assertNotEqual(job.returncode, 0)
        eventually(lambda: not any(node.runs("test-rank") for node in self.lab.nodes))

    def test_a_minority_goes_on_if_the_launcher_has_seen_the_others_die(self) -> None:
        for transport in "tcp", "udp":
            words = self.command(
                f"-n 5 --keep-going --liveness off --transport {transport}", TEST_RANK, "survive", *"124"
            )
            _, output, error = self.lab.login.outcome(*words)
            self.assertEqual(output.count("2 are left"), 2, error)
