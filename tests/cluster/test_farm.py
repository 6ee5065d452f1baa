"""The farm through a real ssh, and resident agents on a LAN."""

import json
import os
import time
import unittest
from collections import Counter
from contextlib import ExitStack
from signal import Signals

from host import PATIENCE, PROGRAMS, Process, interrupt
from cluster import CONVOKE, Lab, eventually

# The tasks of the first round hold every slot until the file `go` is there.
GATED = "touch begun-$CONVOKE_HOST; until [ -e go ]; do sleep 0.05; done; echo"


class Farm(unittest.TestCase):
    def setUp(self) -> None:
        self.lab = Lab(self.enterContext(ExitStack()))

    def farm(self, options: str, *words: str) -> Process:
        return self.lab.login.start(CONVOKE, "farm", "--hosts", "nodes", *options.split(), *words)

    def test_files_travel_and_a_host_that_is_down_is_left_out(self) -> None:
        self.lab.nodes[2].kill()
        self.lab.login.run("sh", "-c", "for n in 1 2 3 4; do echo $n >private/$n.in; done")
        names = [f"private/{number}.in" for number in range(1, 5)]
        farm = self.farm("-j1 --send {} --fetch {.}.out", "cat {} {} >{.}.out", ":::", *names)
        self.assertIn("node3 is left out", farm.communicate(timeout=PATIENCE)[1])
        self.assertEqual(farm.returncode, 0)
        self.assertEqual(self.lab.login.run("sh", "-c", "cat private/*.out").split(), list("11223344"))

    def test_the_examples(self) -> None:
        login, path = self.lab.login, f"{PROGRAMS}:{os.environ['PATH']}"
        self.lab.write("main.c", "int six(void); int main(void) { return six(); }")
        self.lab.write("six.c", "int six(void) { return 6; }")
        login.run("sh", "-c", "mv *.c private")
        build = PROGRAMS / "examples/cbuild", "--hosts", "nodes", "-o", "six", "private/main.c", "private/six.c"
        login.run(*build, PATH=path)
        self.assertEqual(login.outcome("./six")[0], 6)

        self.lab.write("a", "%%MatrixMarket matrix array real general\n2 2\n2\n0\n0\n4\n")
        self.lab.write("b", "%%MatrixMarket matrix array real general\n2 1\n2\n8\n")
        login.run(PROGRAMS / "examples/cramer", "--hosts", "nodes", "a", "b", "x", PATH=path)
        solution = (self.lab.folder / "x").read_text().splitlines()[-2:]
        self.assertEqual([round(float(line.split()[-1]), 9) for line in solution], [1, 2])

    def test_the_tasks_of_hosts_that_die_run_elsewhere(self) -> None:
        numbers = [str(number) for number in range(30)]
        farm = self.farm("-j2 -k --liveness 2 --joblog log", GATED, ":::", *numbers)
        eventually(lambda: len(list(self.lab.folder.glob("begun-*"))) == 3)
        killed, cut, _ = self.lab.nodes
        killed.kill()
        cut.cut()
        eventually(lambda: cut.runs("'convoke.*'") + cut.runs("sleep") == 0)
        self.lab.write("go", "")
        output, error = farm.communicate(timeout=PATIENCE)
        self.assertEqual((farm.returncode, output.split()), (0, numbers), error)
        entries = map(json.loads, (self.lab.folder / "log").read_text().splitlines()[1:])
        self.assertEqual(Counter(entry["host"] for entry in entries), {"node3": 30})

    def test_hosts_come_back_after_an_outage(self) -> None:
        numbers = [str(number) for number in range(30)]
        farm = self.farm("-j2 -k --liveness 2", GATED, ":::", *numbers)
        eventually(lambda: len(list(self.lab.folder.glob("begun-*"))) == 3)
        self.lab.login.cut()
        eventually(lambda: not any(node.runs("'convoke.*'") for node in self.lab.nodes))
        time.sleep(2)
        self.lab.write("go", "")
        self.lab.login.ip("link set lan up")
        output, error = farm.communicate(timeout=PATIENCE)
        self.assertEqual((farm.returncode, output.split(), "is back" in error), (0, numbers, True), error)

    def test_many_hosts_behind_one_jump_host(self) -> None:
        node = self.lab.nodes[0]
        for number in range(1, 41):
            node.ip(f"address add 10.99.0.{number}/32 dev lo")
        node.admin.start("/usr/sbin/sshd", "-D", "-f", "sshd_config", "-p", "2222", "-o", "MaxStartups=100")
        eventually(lambda: ":2222" in node.run("ss", "-Hltn"))
        self.lab.write("nodes", "1/ssh -J node1 -p 2222 10.99.0.[1-40]")
        farm = self.farm("--json", "true", ":::", "a")
        summary = json.loads(farm.communicate(timeout=PATIENCE)[1].splitlines()[-1])
        self.assertEqual([host["trouble"] for host in summary["hosts"]], [None] * 40)

    def test_a_command_means_what_it_means_to_gnu_parallel(self) -> None:
        self.lab.write("table", "a.x, b c\nd\ne,,f\n")
        self.lab.write("none", "")
        for words in (
            "echo {-1} {-2.} {0} {#} ::: a.x b ::: c",
            "echo {1}-{2} ::: a b :::: none",
            "echo {1}-{2} :::: none ::: a b",
            "echo ::: a b c :::+ 1 2 ::: X Y ::::+ table",
            "--colsep , 'printf \"<%s>\" {1.} {2} {-1} {}' :::: table",
            "-j1 echo {%} '{1..2}' '{1..{}}' ::: 3 4",
            "'echo {} &>/dev/null; [[ {} == a* ]] && echo yes; :' ::: ab c",
            "twice ::: a 'b c'",
            "echo ::: -n --help 'a\\tb'",
            "echo {.} {/} {//} {/.} ::: .rc a/.b /a a.b/c.d.e",
        ):
            prelude = 'twice() { echo "$1$1"; }; export -f twice; '
            ours = self.lab.login.run("bash", "-c", f"{prelude} {CONVOKE} farm --quiet -k {words}; :")
            self.assertEqual(ours, self.lab.login.run("bash", "-c", f"{prelude} parallel -k {words}; :"), words)

    def test_every_signal_ends_the_remote_tasks(self) -> None:
        for number in Signals.SIGINT, Signals.SIGTERM, Signals.SIGQUIT, Signals.SIGHUP, Signals.SIGKILL:
            farm = self.farm("-j1", "trap '' TERM HUP; sleep 600; :", ":::", *"12345")
            eventually(lambda: all(node.runs("sleep") for node in self.lab.nodes))
            interrupt(farm, number)
            self.assertEqual(farm.wait(PATIENCE), -number)
            eventually(lambda: not any(node.runs("sleep") for node in self.lab.nodes))

    def test_agents_are_found_measured_and_watched_from_another_host(self) -> None:
        first, second, stranger = self.lab.nodes
        self.lab.write("other-key", "2" * 64)
        for node, key in (first, "key"), (second, "key"), (stranger, "other-key"):
            agent = node.start(CONVOKE, "agent", "--key-file", key, "--listen", "0.0.0.0")
            assert agent.stderr and agent.stderr.readline()
        for network in "lan", "fast":
            self.lab.switch.run(
                "tc", *f"qdisc add dev {network}-3 root tbf rate 40mbit burst 32kb latency 50ms".split()
            )
        hosts = json.loads(self.lab.login.run(CONVOKE, "hosts", "--key-file", "key", "--json"))
        speeds = {host["name"]: host["bytes_per_second"] for host in hosts}
        self.assertEqual((len(hosts), sorted(speeds)), (2, ["node1", "node2"]))
        self.assertLess(speeds["node2"], 5.5e6)

        self.lab.write("nodes", "node1 port=7402\nnode2 port=7402")
        self.farm("-j1 --key-file key --liveness 2", "sleep", ":::", "600", "600")
        eventually(lambda: stranger.run(CONVOKE, "tasks", "--key-file", "key").count("sleep 600") == 2)
        self.lab.login.cut()
        eventually(lambda: first.runs("sleep") + second.runs("sleep") == 0)
