"""A host on one Linux machine: a network, a name, mounts and processes of its own."""

import copy
import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "target/release"
PATIENCE = 60

Process = subprocess.Popen[str]
Word = str | Path


class Host:
    """It lasts as long as the stack, and so does all that runs on it."""

    def __init__(self, stack: ExitStack, folder: Path = Path("/")) -> None:
        self.stack, self.folder = stack, folder
        # What makes a command another user's.
        self.user: list[Word] = []
        # The shell is its first process, and collects orphans. It says its number before it gets a new /proc.
        script = "read -r pid _ </proc/self/stat; mount -t proc proc /proc && ip link set lo up && echo $pid && cat"
        unshare = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child"]
        holder = subprocess.Popen([*unshare, "sh", "-c", script + "; :"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.holder = stack.enter_context(holder)
        assert holder.stdout
        self.pid = int(holder.stdout.readline())

    @property
    def admin(self) -> "Host":
        """The same host, as root."""
        same = copy.copy(self)
        same.user = []
        return same

    def start(self, *command: Word, **variables: str) -> Process:
        """A variable in lower case is one of Convoke's."""
        named = {f"CONVOKE_{name.upper()}" if name.islower() else name: value for name, value in variables.items()}
        # A shell's background job ignores SIGINT, and then `nsenter` could not pass on a death by it.
        enter = ["env", "--default-signal", "nsenter", f"--target={self.pid}", "--net", "--uts", "--mount", "--pid"]
        process = subprocess.Popen(
            [*enter, *self.user, "env", f"--chdir={self.folder}", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | named,
        )
        self.stack.enter_context(process)
        self.stack.callback(self.kill)
        return process

    def outcome(self, *command: Word, **variables: str) -> tuple[int, str, str]:
        process = self.start(*command, **variables)
        output, error = process.communicate(timeout=PATIENCE)
        return process.returncode, output, error

    def run(self, *command: Word, **variables: str) -> str:
        status, output, error = self.outcome(*command, **variables)
        assert (status, error) == (0, ""), f"{command} ended with {status}: {error}"
        return output

    def ip(self, words: str) -> None:
        self.admin.run("ip", *words.split())

    def wire(self, interface: str, other: "Host", theirs: str) -> None:
        words = f"ip link add name {interface} netns {self.pid} type veth peer name {theirs} netns {other.pid}"
        subprocess.run(words.split(), check=True)
        self.ip(f"link set {interface} up")
        other.ip(f"link set {theirs} up")

    def kill(self) -> None:
        """Ends every process at once."""
        self.holder.kill()


def interrupt(process: Process, number: signal.Signals) -> None:
    """Signals the command itself, and not the `nsenter` around it."""
    os.kill(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), number)


def nft(script: str) -> str:
    return subprocess.run(["nft", "-f", "-"], input=script, text=True, capture_output=True, check=True).stdout
