"""ask.py ADDRESS SEEKER NAME: overhears the seeker's question, sends scraps of it and then all, and prints the
length of each answer."""

import socket
import subprocess
import sys

PORT = 7399


def overhear(seeker: str, name: str) -> bytes:
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("", PORT))
        with subprocess.Popen([seeker, name], stdout=subprocess.DEVNULL) as asking:
            question = listener.recv(2000)
            asking.kill()
    return question


def main(address: str, seeker: str, name: str) -> None:
    question = overhear(seeker, name)
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        asker.settimeout(1)
        for datagram in b"", question[:-1], question + bytes(1), question + bytes(999), question:
            asker.sendto(datagram, (address, PORT))
        try:
            while True:
                print(len(asker.recv(2000)), "for", len(question))
        except TimeoutError:
            pass


if __name__ == "__main__":
    main(*sys.argv[1:])
