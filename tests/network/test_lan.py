"""Jobs across hosts on a switch that is read, meddled with, cut and switched off."""

import secrets
import sys
import time
import unittest
from contextlib import ExitStack

from host import PATIENCE, PROGRAMS, Host, Process

TRANSPORTS = "tcp", "udp"
# Prints how many frames it has seen, and how many had the text in them.
CAPTURE = """
import socket
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)) as tap:
    tap.bind(("port0", 0))
    print(flush=True)
    frames = [tap.recv(70000)]
    tap.settimeout(2)
    try:
        while True:
            frames.append(tap.recv(70000))
    except TimeoutError:
        print(len(frames), sum(b"attack at dawn" in frame for frame in frames))
"""
# Joins two ports, and flips a bit in some long frames to the second. Frames keep the header with which the kernel
# says that their checksums need no check, so that TCP and UDP do not catch it.
RELAY = """
import select, socket
SOL_PACKET, VNET_HDR, IGNORE_OUTGOING = 263, 15, 23
taps, long = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(2)], 0
for number, tap in enumerate(taps):
    tap.setsockopt(SOL_PACKET, VNET_HDR, 1)
    tap.setsockopt(SOL_PACKET, IGNORE_OUTGOING, 1)
    tap.bind((f"port{number}", 3))
print(flush=True)
while True:
    for tap in select.select(taps, [], [])[0]:
        frame = bytearray(tap.recv(70000))
        if tap is taps[0] and len(frame) > 1000 and (long := long + 1) % 50 == 5:
            frame[500] ^= 1
            if long == 5:
                print("flipped", flush=True)
        taps[tap is taps[0]].send(frame)
"""


def first_line(process: Process) -> str:
    assert process.stdout
    return process.stdout.readline()


def endings(ranks: list[Process]) -> list[str]:
    """What each has said, on either stream."""
    return ["".join(rank.communicate(timeout=PATIENCE)).strip() for rank in ranks]


class Lan:
    def __init__(self, stack: ExitStack, hosts: int) -> None:
        self.switch, self.hosts = Host(stack), [Host(stack) for _ in range(hosts)]
        for bridge in "lan", "island":
            self.switch.ip(f"link add {bridge} up type bridge")
        for number, host in enumerate(self.hosts):
            self.switch.wire(f"port{number}", host, "eth0")
            self.switch.ip(f"link set port{number} master lan")
            host.ip(f"address add 192.0.2.{number + 1}/24 broadcast + dev eth0")

    def start(self, *words: str, each: int = 1, only: int | None = None, **settings: str) -> list[Process]:
        """So many ranks on `each` host. The settings may be for `only` one rank."""
        size = each * len(self.hosts)
        job = {"size": str(size), "key": secrets.token_hex(32), "coordinator": "192.0.2.1:7400"}
        own = [job | (settings if only in (None, rank) else {}) | {"rank": str(rank)} for rank in range(size)]
        return [self.hosts[rank // each].start(PROGRAMS / "test-rank", *words, **own[rank]) for rank in range(size)]

    def running(self, *words: str, each: int = 1, **settings: str) -> list[Process]:
        ranks = self.start(*words, each=each, only=None, **settings)
        assert first_line(ranks[0]) == "started\n"
        return ranks

    def rule(self, host: int, rule: str) -> None:
        chain = f"table ip faults {{ chain input {{ type filter hook input priority 0; iif eth0 {rule}; }}; }}"
        self.hosts[host].run("nft", chain)


class Sealing(unittest.TestCase):
    def test_a_capture_has_nothing_to_read_unless_sealing_is_off(self) -> None:
        for transport in TRANSPORTS:
            for settings in {}, {"sealing": "off"}:
                with self.subTest(transport=transport, **settings), ExitStack() as stack:
                    lan = Lan(stack, 3)
                    tap = lan.switch.start(sys.executable, "-c", CAPTURE)
                    first_line(tap)
                    ranks = lan.start("secret", each=1, only=None, transport=transport, **settings)
                    self.assertEqual(endings(ranks), [""] * 3)
                    frames, readable = map(int, endings([tap])[0].split())
                    self.assertGreater(frames, 20)
                    self.assertEqual(readable > 0, bool(settings))

    def test_no_rank_can_turn_it_off_alone(self) -> None:
        for only in 0, 1:
            with ExitStack() as stack:
                said = endings(Lan(stack, 2).start("secret", only=only, sealing="off"))
                self.assertIn("disagrees on sealing", " ".join(said))
                self.assertNotIn("", said)

    def test_a_flipped_bit_is_an_error_over_tcp_and_is_sent_again_over_udp(self) -> None:
        for transport in TRANSPORTS:
            with self.subTest(transport), ExitStack() as stack:
                lan = Lan(stack, 2)
                for port in 0, 1:
                    lan.switch.ip(f"link set port{port} nomaster")
                relay = lan.switch.start(sys.executable, "-c", RELAY)
                first_line(relay)
                said = endings(lan.start("circle", "1", transport=transport))
                self.assertRegex(said[1], "rank 0 sent bytes whose seal does not hold" if transport == "tcp" else "^$")
                self.assertEqual(first_line(relay), "flipped\n")


class Failures(unittest.TestCase):
    def test_of_three_and_two_only_the_three_go_on(self) -> None:
        for transport in TRANSPORTS:
            with self.subTest(transport), ExitStack() as stack:
                lan = Lan(stack, 5)
                ranks = lan.running("survive", transport=transport, liveness="2")
                for port in 0, 3:
                    lan.switch.ip(f"link set port{port} master island")
                said = endings(ranks)
                self.assertEqual([said[rank] for rank in (1, 2, 4)], ["3 are left"] * 3)
                for rank in 0, 3:
                    self.assertIn("2 of the job's 5 ranks, has no majority", said[rank])

    def test_an_outage_that_is_shorter_than_the_liveness_time_is_outlived(self) -> None:
        with ExitStack() as stack:
            kinds = [(transport, words) for transport in TRANSPORTS for words in (("circle", "12"), ("idle", "12"))]
            lans = [Lan(stack, 3) for _ in kinds]
            jobs = [lan.start(*words, transport=transport) for lan, (transport, words) in zip(lans, kinds)]
            time.sleep(2)
            for lan in lans:
                lan.switch.ip("link set lan down")
            time.sleep(8)
            for lan in lans:
                lan.switch.ip("link set lan up")
            for kind, ranks in zip(kinds, jobs):
                said = endings(ranks)
                self.assertEqual([rank.returncode for rank in ranks], [0] * 3, (kind, said))

    def test_the_ranks_of_an_unplugged_host_are_lost_together(self) -> None:
        for transport in TRANSPORTS:
            with self.subTest(transport), ExitStack() as stack:
                lan = Lan(stack, 3)
                ranks = lan.running("survive", each=8, transport=transport)
                lan.switch.ip("link set port1 down")
                unplugged = time.monotonic()
                self.assertEqual(first_line(ranks[0]), "16 are left\n")
                seconds = time.monotonic() - unplugged
                print(f"{seconds:.1f} s over {transport}", end=" ", flush=True)
                # Each rank that was waited for by itself would add the liveness time.
                self.assertLess(seconds, 20)
                self.assertEqual(endings(ranks[16:]), ["16 are left"] * 8)

    def test_a_host_that_drops_long_frames_is_not_said_to_have_crashed(self) -> None:
        for transport in TRANSPORTS:
            with self.subTest(transport), ExitStack() as stack:
                lan = Lan(stack, 2)
                lan.rule(1, "meta length > 1000 drop")
                said = endings(lan.start("circle", "60", transport=transport, liveness="2"))
                for line in said:
                    self.assertRegex(line, "MTU")
