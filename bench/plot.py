#!/usr/bin/env python3
"""Draws `docs/speed.svg` from the table of ratios in `docs/performance.md`."""

import math
from pathlib import Path
from xml.etree import ElementTree

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = "#0072b2", "#56b4e9", "#d55e00", "#e69f00"
LEFT, TOP, ROW, OCTAVE = 150, 50, 16, 90
TICKS = 0.5, 1, 2, 4, 8, 16


def table() -> tuple[list[str], dict[str, list[tuple[str, str]]]]:
    """The runs' names, and each case's ratios. A run has three columns: its times, and the ratios of Rust and C."""
    lines = (DOCS / "performance.md").read_text().splitlines()
    start = next(at for at, line in enumerate(lines) if line.startswith("| case | size |"))
    head, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in lines[start : lines.index("", start)]
    )
    return head[2::3], {f"{row[0]} {row[1]}": list(zip(row[3::3], row[4::3], strict=True)) for row in rows}


def across(ratio: float) -> float:
    return round(LEFT + OCTAVE * (math.log2(ratio) + 1.5), 1)


def main() -> None:
    runs, ratios = table()
    width, bottom = across(2 * TICKS[-1]), TOP + ROW * len(ratios)
    picture = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {bottom + 40}")
    picture.attrib |= {"font-family": "sans-serif", "font-size": "11"}

    def add(tag: str, text: str = "", **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(picture, tag, named).text = text

    add("rect", width="100%", height="100%", fill="white")
    for tick in TICKS:
        add("line", x1=across(tick), x2=across(tick), y1=TOP - ROW, y2=bottom, stroke="black" if tick == 1 else "#ddd")
        add("text", f"{tick}", x=across(tick), y=bottom + 12, text_anchor="middle")
    add("text", "the faster MPI's time over Convoke's: right of 1 is ahead", x=across(1), y=bottom + 30)
    for place, (run, colour) in enumerate(zip(runs, COLOURS, strict=True)):
        add("circle", cx=LEFT + 110 * place, cy=16, r=4, fill=colour)
        add("text", run, x=LEFT + 110 * place + 8, y=20)
    add("text", "filled: Rust. Hollow: C", x=LEFT + 110 * len(runs), y=20)
    for row, (case, values) in enumerate(ratios.items()):
        add("text", case, x=LEFT - 10, y=TOP + ROW * row + 4, text_anchor="end")
        for (rust, c), colour in zip(values, COLOURS, strict=True):
            add("circle", cx=across(float(rust)), cy=TOP + ROW * row, r=4, fill=colour)
            add("circle", cx=across(float(c)), cy=TOP + ROW * row, r=3.5, fill="none", stroke=colour)
    ElementTree.indent(picture)
    (DOCS / "speed.svg").write_text(ElementTree.tostring(picture, encoding="unicode") + "\n")


if __name__ == "__main__":
    main()
