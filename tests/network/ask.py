"""ask.py ADDRESS NAME KEY: sends scraps and then one whole question, and prints the length of each answer."""

import hmac
import os
import socket
import sys


def main(address: str, name: str, key: str) -> None:
    signed = b"CNVK?" + os.urandom(16) + bytes(14)
    named = hmac.digest(bytes.fromhex(key), b"discovery" + name.encode(), "sha256")
    question = signed + hmac.digest(named, signed, "sha256")[:16]
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        asker.settimeout(1)
        for datagram in b"", question[:-1], question + bytes(1), question + bytes(999), question:
            asker.sendto(datagram, (address, 7399))
        try:
            while True:
                print(len(asker.recv(2000)), "for", len(question))
        except TimeoutError:
            pass


if __name__ == "__main__":
    main(*sys.argv[1:])
