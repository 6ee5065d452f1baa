"""Prints the firmwares' flash, static RAM and peak stack, and where Convoke's flash goes."""

import re
from collections import Counter
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from lab import FIRMWARE, IMAGES, PROGRAMS, SENSORS, Process, board, echo, launcher

# A function counts for the first part that its mangled name fits, with all that is inlined in it.
PARTS = {
    "the program, with the job's start and end": r"echo_and_job|3job",
    "handshake: SHA-256, HMAC, the coordinator's notices": r"sha2|hmac|digest|3key|admit|handshake|introduction|applicant",
    "collectives: algorithms and their executor": r"10collective",
    "disagreements on a collective": r"5audit",
    "frames: encoding, reading and writing": r"4wire|5input|6output|4pipe",
    "matching, flow control and cancelling": r"4send|7receive|4held|5inbox|9lifecycle|4slot|4list|9operation|8endpoint",
    "connections, timers and liveness": r"6engine",
    "the socket pool, and more of smoltcp": r"9transport|smoltcp",
    "other code and constants": r"",
}


def memory(image: Path) -> tuple[int, int]:
    """Flash and static RAM."""
    with ELFFile.load_from_path(image) as elf:
        loaded = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    flash = sum(section["sh_size"] for section in loaded if section["sh_type"] != "SHT_NOBITS")
    return flash, sum(section["sh_size"] for section in loaded if section["sh_flags"] & SH_FLAGS.SHF_WRITE)


def parts(image: Path) -> Counter[str]:
    with ELFFile.load_from_path(image) as elf:
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        functions = {each["st_value"]: each for each in symbols if each["st_info"]["type"] == "STT_FUNC"}
    sizes: Counter[str] = Counter()
    for function in functions.values():
        sizes[next(part for part, names in PARTS.items() if re.search(names, function.name))] += function["st_size"]
    sizes[list(PARTS)[-1]] += memory(image)[0] - sizes.total()
    return sizes


def logged_peak(running: Process) -> int:
    return int(running.until("peak stack")[-1].split()[2])


def peak_stacks() -> dict[str, int]:
    peaks = {}
    with board(1, "echo") as running:
        echo(1, bytes(4000))
        peaks["echo"] = logged_peak(running)
    with board(1, "echo-and-job") as running, launcher(7, 1, PROGRAMS / "test-rank", "meet-board"):
        running.until("^sum 108$")
        echo(1, bytes(4000))
        peaks["echo-and-job"] = logged_peak(running)
    with board(1, "sensor") as running, launcher(7, 1, SENSORS):
        running.until("checksum")
        peaks["sensor"] = logged_peak(running)
    return peaks


def main() -> None:
    rows = {name: (*memory(IMAGES / name), peak) for name, peak in peak_stacks().items()}
    added = [job - bare for job, bare in zip(rows["echo-and-job"], rows["echo"], strict=True)]
    nucleo = memory(FIRMWARE / "target/thumbv7em-none-eabihf/release/nucleo")
    print(f"{'bytes':16}{'flash':>12}{'static RAM':>12}{'peak stack':>12}")
    for name, row in [*rows.items(), ("nucleo", nucleo), ("Convoke adds", added)]:
        print(f"{name:16}" + "".join(f"{size:12,}" for size in row))
    print("\nThe flash that it adds:")
    with_job, bare = parts(IMAGES / "echo-and-job"), parts(IMAGES / "echo")
    for part in PARTS:
        print(f"{with_job[part] - bare[part]:8,}  {part}")


if __name__ == "__main__":
    main()
