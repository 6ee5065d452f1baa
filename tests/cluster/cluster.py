"""A login host and some nodes, each with an sshd, and with what makes real ones awkward. It needs `in_cluster`.

Each has docker0 at one and the same address, a name that it resolves to 127.0.1.1, and a default route that leads
nowhere. They are joined by the networks `lan` and `fast`. They share the lab's folder, except what is in `private`,
and each has its own home. Commands run as the ordinary user `me`, who has the usual limit on open files.
"""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from host import PATIENCE, PROGRAMS, Host

CONVOKE, TEST_RANK = PROGRAMS / "convoke", PROGRAMS / "test-rank"
CACHE = Path(os.environ.get("CONVOKE_CACHE", Path.home() / ".cache/convoke"))
ME = 1000
NETWORKS = {"lan": "192.0.2", "fast": "198.51.100"}

SSHD = """
HostKey {folder}/id
AuthorizedKeysFile {folder}/id.pub
PidFile none
StrictModes no
UsePAM no
MaxSessions 100
"""
SSH = """
IdentityFile {folder}/id
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
"""


def eventually(holds: Callable[[], object]) -> None:
    end = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < end, "it never came about"
        time.sleep(0.02)


def expose(path: Path) -> None:
    """Lets everybody through the folders above it, such as root's home, in this namespace alone."""
    for folder in reversed(path.parents):
        if not folder.stat().st_mode & 0o001:
            layers = "lowerdir=$0,upperdir=/run/upper,workdir=/run/work"
            script = f'mount -t tmpfs tmpfs /run; mkdir -m755 /run/upper /run/work; mount -t overlay overlay -o "{layers}" "$0"'
            subprocess.run(["sh", "-ec", script + "; umount -l /run", folder], check=True)


class Node(Host):
    def __init__(self, lab: "Lab", name: str, number: int) -> None:
        super().__init__(lab.stack, lab.folder)
        self.name, self.number, self.home = name, number, lab.folder / "home" / name
        self.log = self.home / "sshd.log"
        self.home.mkdir(parents=True)
        os.chown(self.home, ME, ME)
        self.hosts = self.home / "hosts"
        others = [f"{NETWORKS['lan']}.{at} {other}\n" for at, other in enumerate(lab.names, 1) if other != name]
        self.hosts.write_text("".join([f"127.0.0.1 localhost\n127.0.1.1 {name}\n", *others]))
        users = "".join(f"{user}:*:{id}:{id}::{self.home}:/bin/sh\n" for user, id in (("root", 0), ("me", ME)))
        (self.home / "passwd").write_text(users + "sshd:*:99:99::/run/sshd:/bin/false\n")
        (self.home / "shadow").write_text("root:*:::::::\nme:*:::::::\n")
        script = [
            f"hostname {name}",
            f"for file in hosts passwd shadow; do mount --bind {self.home}/$file /etc/$file; done",
            "mount --bind /dev/null /etc/resolv.conf",
            f"for folder in /run /etc/ssh {lab.folder}/private; do mount -t tmpfs tmpfs $folder; done",
            "mkdir /run/sshd; cp ssh_config /etc/ssh",
            "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0",
            f"ip link add virbr0 up type bridge; ip address add 10.{number}.0.1/24 dev virbr0",
            f"ip route add default via 10.{number}.0.2",
            f"ip neighbour add 10.{number}.0.2 lladdr 02:00:00:00:00:01 dev virbr0",
        ]
        self.run("sh", "-ec", "\n".join(script))
        for network, prefix in NETWORKS.items():
            self.wire(network, lab.switch, f"{network}-{number}")
            lab.switch.ip(f"link set {network}-{number} master {network}")
            self.ip(f"address add {prefix}.{number}/24 dev {network}")
        self.ip(f"address add 2001:db8::{number}/64 dev lan nodad")
        # Open MPI names its folders by process id, which the nodes have in common.
        own = f"TMPDIR={self.home}"
        self.start("/usr/sbin/sshd", "-D", "-E", self.log, "-f", "sshd_config", "-o", f"SetEnv {own}")
        become = ["setpriv", f"--reuid={ME}", f"--regid={ME}", "--clear-groups"]
        self.user = ["prlimit", "--nofile=1024:", *become, "env", "-uUSER", "-uLOGNAME", f"HOME={self.home}", own]

    def firewall(self, *allowed: str) -> None:
        """Lets in only answers, and packets that meet one of the conditions."""
        rules = "".join(f"{rule} accept; " for rule in ("iif lo", "ct state established", *allowed))
        self.admin.run(
            "nft", f"table inet wall {{ chain input {{ type filter hook input priority 0; {rules} drop; }}; }}"
        )

    def cut(self) -> None:
        """Nobody hears of it any more, as after a power cut."""
        for network in NETWORKS:
            self.ip(f"link set {network} down")

    def runs(self, program: str) -> int:
        return int(self.outcome("sh", "-c", f"cat /proc/[0-9]*/comm 2>&- | grep -cx {program}")[1])


class Lab:
    def __init__(self, stack: ExitStack, nodes: int = 3) -> None:
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "it needs `in_cluster`"
        self.stack, self.folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.names = ["login", *(f"node{number}" for number in range(1, nodes + 1))]
        (self.folder / "private").mkdir()
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "id"], check=True)
        self.folder.chmod(0o755)
        for path in self.folder, self.folder / "id":
            os.chown(path, ME, ME)
        for path in PROGRAMS, CACHE / "cluster":
            expose(path)
        self.write("sshd_config", SSHD.format(folder=self.folder))
        self.write("ssh_config", SSH.format(folder=self.folder))
        self.write("nodes", "\n".join(self.names[1:]))
        self.write("key", "1" * 64)
        self.switch = Host(stack)
        for network in NETWORKS:
            self.switch.ip(f"link add {network} up type bridge")
        self.all = [Node(self, name, number) for number, name in enumerate(self.names, 1)]
        self.login, *self.nodes = self.all
        eventually(lambda: all(node.log.exists() and "listening" in node.log.read_text() for node in self.all))

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text)
        os.chown(self.folder / name, ME, ME)
