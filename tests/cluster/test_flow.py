"""`convoke flow`, from a machine that has no part in the job."""

import json
import unittest
from contextlib import ExitStack

from cluster import CONVOKE, Lab, eventually
from host import PATIENCE, PROGRAMS, Process

JOB = "--job", "demo", "--key-file", "key"


class Flow(unittest.TestCase):
    def setUp(self) -> None:
        self.lab = Lab(self.enterContext(ExitStack()))
        self.third = self.lab.nodes[2]

    def pipeline(self, *options: str) -> Process:
        return self.lab.login.start(CONVOKE, "run", "-n", "5", *JOB, *options, PROGRAMS / "examples/pipeline", "--json")

    def test_a_job_on_several_hosts_is_found_changed_and_watched_to_its_end(self) -> None:
        self.lab.write("nodes", "node1\nnode2")
        job = self.pipeline("--hosts", "nodes")
        eventually(lambda: self.third.outcome(CONVOKE, "flow", *JOB, "limit", "test", "sink", "20")[0] == 0)
        status, reports, _ = self.third.outcome(CONVOKE, "flow", *JOB, "status", "--watch", "--json")
        self.assertEqual((status, json.loads(reports.splitlines()[1])["channels"][4]["limit"]), (0, 20))
        figures = json.loads(job.communicate(timeout=PATIENCE)[0])
        self.assertEqual((figures["in_order"], figures["items_out"]), (True, figures["items_in"]))

    def test_a_job_on_one_host_is_open_to_others_only_if_told(self) -> None:
        job = self.pipeline()
        eventually(lambda: self.lab.login.outcome(CONVOKE, "flow", *JOB, "status")[0] == 0)
        self.assertIn("--control", self.third.outcome(CONVOKE, "flow", *JOB, "status")[2])
        job.communicate(timeout=PATIENCE)
        self.pipeline("--control", "0.0.0.0:0")
        eventually(lambda: "bottleneck: the stage" in self.third.outcome(CONVOKE, "flow", *JOB, "status")[1])
