"""What the command says when a disk is full. The disk is a small one in a mount namespace."""

import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from host import PROGRAMS, Host

CONVOKE = PROGRAMS / "convoke"


class FullDisk(unittest.TestCase):
    def test_the_cause_is_named_and_no_empty_key_is_left(self) -> None:
        stack = self.enterContext(ExitStack())
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = Host(stack, disk)
        host.run("mount", "-t", "tmpfs", "-o", "size=4k", "small", disk)
        host.run("sh", "-c", "echo >filler")
        for words, status in [
            ("keygen key", 1),
            ("sim lcr --ids 1,2,3 --svg picture", 1),
            ("sim lcr --ids 1,2,3 >report", 1),
            ("run -n 2 echo line >output", 1),
            (f"run -n 2 --stats '{PROGRAMS}/test-rank' barrier", 0),
            ("farm --joblog log echo ::: a", 1),
            ("farm echo ::: a >output", 1),
            ("farm 'head -c {} /dev/zero' ::: 50000000", 1),
        ]:
            with self.subTest(words):
                ended, _, said = host.outcome("sh", "-c", f'"$0" {words}', CONVOKE, TMPDIR=str(disk))
                self.assertIn("No space left on device", said)
                self.assertEqual(ended, status)
        self.assertNotIn("key", host.run("ls").split())
