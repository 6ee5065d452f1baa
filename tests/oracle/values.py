"""The element types, and the file of values from which every buffer is filled."""

import struct
from dataclasses import dataclass
from functools import cache
from random import Random

# The bytes of one type's values. No buffer is longer.
REGION = 800_000


@dataclass(frozen=True)
class Element:
    name: str
    # As `struct` writes it.
    layout: str

    def __str__(self) -> str:
        return self.name

    @property
    def width(self) -> int:
        return struct.calcsize(self.layout)


INTEGERS = [
    Element(f"{sign}{8 << power}", f"<{code}")
    for sign, codes in [("u", "BHIQ"), ("i", "bhiq")]
    for power, code in enumerate(codes)
]
FLOATS = [Element("f32", "<f"), Element("f64", "<d")]
LOCATED = [Element("located_i32", "<iI"), Element("located_f32", "<fI"), Element("located_f64", "<dI")]
AFFINE = Element("affine", "<II")
ELEMENTS = [*INTEGERS, *FLOATS, *LOCATED, AFFINE]
NAMED = {element.name: element for element in ELEMENTS}
LARGEST_FLOAT = 2.0


def draw(element: Element, random: Random) -> bytes:
    if element in FLOATS:
        return struct.pack(element.layout, random.choice([-1, 1]) * random.uniform(0.5, LARGEST_FLOAT))
    if element in LOCATED:
        # Few values, so that the indices have ties to break.
        return struct.pack(element.layout, random.randint(-2, 2), random.randrange(1000))
    if element == AFFINE:
        # An even factor would shift out the evidence of a wrong order.
        return struct.pack(element.layout, random.getrandbits(32) | 1, random.getrandbits(32))
    # With no zeros a logical operator has nothing to do, and with many a product has not.
    return bytes(element.width) if random.random() < 0.15 else random.randbytes(element.width)


@cache
def content() -> bytes:
    random = Random(0)
    regions = (b"".join(draw(element, random) for _ in range(REGION // element.width)) for element in ELEMENTS)
    return b"".join(region.ljust(REGION, b"\0") for region in regions)


def buffer(element: Element, length: int, random: Random) -> list[int]:
    """A place in the file: its first byte, and its number of elements."""
    first = random.randint(0, REGION // element.width - length)
    return [ELEMENTS.index(element) * REGION + first * element.width, length]
