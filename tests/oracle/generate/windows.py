"""One-sided communication, in which no result depends on the order that MPI leaves open.

`window` is the slot of a window. MPI delivers what an access fetches only at the next synchronisation, so both sides
keep it until the step `collect`, whose `out` is all that the rank has fetched since the last one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from scenario import Argument, Group, Scenario
from values import AFFINE, ELEMENTS, INTEGERS, Element

from .collectives import OPERATORS
from .groups import split

BUILT_IN = {
    element: [operator for operator, elements in OPERATORS.items() if element in elements and element != AFFINE]
    for element in ELEMENTS
}
WAYS = ["fence", "lock", "lock_shared"]
CALLS = ["put", "get", "accumulate", "fetch_and_add", "fetch_and_combine", "swap", "compare_and_swap"]
# Bytes, of which there are too many to be sent eagerly.
LONG = 300_000

KINDS = [
    "window of no elements",
    "window on a split",
    "access to a rank's own window",
    "writers that exclude each other and readers",
    *(f"{call} under {way}" for call in CALLS for way in WAYS),
    *(f"{call}, {length}" for call in CALLS[:3] for length in ["empty", "long"]),
    *(f"contended accumulate under {way}" for way in WAYS),
    *(f"contended accumulate by {operator}" for operator in BUILT_IN[INTEGERS[0]]),
    *(f"compare_and_swap of {element}" for element in INTEGERS),
    *(f"swap of {element}" for element in ELEMENTS if element != AFFINE),
    *(
        f"{call} by {operator} of {element}"
        for call in ["accumulate", "fetch_and_combine"]
        for element, operators in BUILT_IN.items()
        for operator in operators
    ),
]


@dataclass(frozen=True)
class Place:
    target: int
    at: int
    count: int


@dataclass(frozen=True)
class Access:
    call: str
    place: Place
    given: Sequence[int] | None = None
    operator: str | None = None


class Window:
    """It has a place for each of `counts`, none of which overlap, and another length on each rank."""

    def __init__(self, s: Scenario, group: Group, element: Element, way: str, counts: Sequence[int]) -> None:
        self.s, self.group, self.element, self.way = s, group, element, way
        self.ranks = range(group.size)
        self.fetched = [0] * group.size
        self.lengths = [0] * group.size
        self.places = []
        targets = s.random.sample(self.ranks, max(1, group.size - s.random.randint(0, 1)))
        for count in counts:
            target = s.random.choice(targets)
            self.places.append(Place(target, self.lengths[target] + s.random.randint(0, 2), count))
            self.lengths[target] = self.places[-1].at + count
        for target in targets:
            while self.lengths.count(self.lengths[target]) > 1:
                self.lengths[target] += 1
        for rank in self.ranks:
            self.add(rank, "open", len=self.lengths[rank])
        if way == "fence":
            self.end_epoch()
        s.note("window of no elements", 0 in self.lengths)
        s.note("window on a split", 1 < group.size < s.size)

    def add(self, rank: int, call: str, **arguments: Argument | None) -> None:
        self.s.add(self.group, rank, call, window=self.group.slot, type=self.element, **arguments)

    def values(self, count: int) -> list[int]:
        return self.s.buffer(self.element, count)

    def access(self, rank: int, access: Access) -> None:
        call, place, operator = access.call, access.place, access.operator
        self.add(rank, call, target=place.target, at=place.at, count=place.count, operator=operator, in_=access.given)
        if call not in ("put", "accumulate"):
            self.fetched[rank] += place.count
        self.s.note("access to a rank's own window", call == "put" and rank == place.target)
        if rank != place.target:
            self.s.note(f"{call} under {self.way}")
            self.s.note(f"{call} by {operator} of {self.element}" if operator else f"{call} of {self.element}")
            self.s.note(f"{call}, empty", place.count == 0)
            self.s.note(f"{call}, long", place.count * self.element.width >= LONG)

    def collect(self, rank: int) -> None:
        if self.fetched[rank]:
            self.add(rank, "collect", out=self.values(self.fetched[rank]))
            self.fetched[rank] = 0

    def locked(self, rank: int, lock: str, chain: Sequence[Access]) -> None:
        """Accesses to one target, with flushes to order them."""
        target = chain[0].place.target
        self.add(rank, lock, target=target)
        for access in chain[:-1]:
            self.access(rank, access)
            self.add(rank, self.s.random.choice(["flush", "flush", "flush_all"]), target=target)
            self.collect(rank)
        self.access(rank, chain[-1])
        self.add(rank, "unlock", target=target)
        self.collect(rank)

    def end_epoch(self) -> None:
        for rank in self.ranks:
            if self.way == "fence":
                self.add(rank, "fence")
                self.collect(rank)
            else:
                self.s.add(self.group, rank, "barrier")

    def run(self, chains: Sequence[tuple[int, Sequence[Access]]]) -> None:
        """Each chain is a rank's, and takes effect in its order. Different chains go on together."""
        if self.way != "fence":
            for rank, chain in chains:
                self.locked(rank, self.way, chain)
            self.end_epoch()
            return
        for epoch in zip_longest(*(chain for _, chain in chains)):
            for (rank, _), access in zip(chains, epoch, strict=True):
                if access:
                    self.access(rank, access)
            self.end_epoch()

    def run_anywhere(self, chains: Sequence[Sequence[Access]]) -> None:
        self.run([(self.s.random.choice(self.ranks), chain) for chain in chains])

    def close(self) -> None:
        """Every rank first reads the whole of its own part."""
        self.run([(rank, [Access("get", Place(rank, 0, self.lengths[rank]))]) for rank in self.ranks])
        for rank in self.ranks:
            self.add(rank, "close")


def put(window: Window, place: Place) -> Access:
    return Access("put", place, window.values(place.count))


def combining(window: Window, place: Place, operator: str) -> Iterator[Access]:
    yield put(window, place)
    yield Access("accumulate", place, window.values(place.count), operator)
    yield Access("get", place)
    if place.count:
        one = Place(place.target, place.at + window.s.random.randrange(place.count), 1)
        yield Access("fetch_and_combine", one, window.values(1), operator)
        if operator == "Sum":
            yield Access("fetch_and_add", one, window.values(1), operator)


def swapping(window: Window, place: Place) -> Iterator[Access]:
    """MPI swaps only its own types, and compares only integers."""
    start, _ = expected_and_new = window.values(2)
    yield put(window, place)
    yield Access("get", place) if window.element == AFFINE else Access("swap", place, [start, 1])
    if window.element in INTEGERS:
        # The first is all but sure to miss, and the second then finds what was swapped in.
        yield Access("compare_and_swap", place, window.values(2))
        yield Access("compare_and_swap", place, expected_and_new)


def every_call(s: Scenario, group: Group, element: Element, way: str) -> None:
    operators = BUILT_IN[element]
    window = Window(s, group, element, way, [1, *(s.random.randint(8, 30) for _ in operators)])
    chains = [swapping(window, window.places[0])]
    chains += (combining(window, *pair) for pair in zip(window.places[1:], operators, strict=True))
    window.run_anywhere([list(chain) for chain in chains])
    window.close()


def extreme_lengths(s: Scenario, way: str) -> None:
    # MPICH 5.0 over libfabric loses data past the first 100 KiB of a put of MPI_DOUBLE_INT, which has padding.
    element = s.random.choice([element for element in ELEMENTS if BUILT_IN[element] and element.name != "located_f64"])
    window = Window(s, s.world, element, way, [0, LONG // element.width + 1])
    places = [*window.places, Place(window.lengths.index(min(window.lengths)), min(window.lengths), 0)]
    window.run_anywhere([list(combining(window, place, s.random.choice(BUILT_IN[element]))) for place in places])
    window.close()


def contention(s: Scenario, way: str) -> None:
    """Integers come to the same in any order, so long as each place has one operator."""
    element = s.random.choice(INTEGERS)
    operators = s.random.sample(BUILT_IN[element], 3)
    window = Window(s, s.world, element, way, [s.random.randint(8, 30) for _ in operators])
    window.run_anywhere([[put(window, place)] for place in window.places])
    window.run(
        [
            (rank, [Access("accumulate", place, window.values(place.count), operator)])
            for place, operator in zip(window.places, operators, strict=True)
            for rank in window.ranks
        ]
    )
    window.close()
    for kind in [f"under {way}", *(f"by {operator}" for operator in operators)]:
        s.note(f"contended accumulate {kind}", s.size > 2)


def exclusion(s: Scenario) -> None:
    """Each writer restores the place before it unlocks, so only a lock that fails shows its values to another."""
    window = Window(s, s.world, s.random.choice(ELEMENTS), "lock", [20])
    [place] = window.places
    restore, get = put(window, place), Access("get", place)
    window.run_anywhere([[restore]])
    for rank in window.ranks:
        for lock in s.random.sample(["lock", "lock_shared"], 2):
            window.locked(rank, lock, [put(window, place), get, restore] if lock == "lock" else [get, get])
    window.end_epoch()
    window.close()
    s.note("writers that exclude each other and readers", s.size > 2)


def scenarios(size: int) -> Iterator[Scenario]:
    # Each type comes up in every other launch, and is synchronised in each way in turn.
    for turn, element in enumerate(ELEMENTS[size % 2 :: 2], size):
        s = Scenario(f"window of {element}", size)
        every_call(s, s.world, element, WAYS[turn % len(WAYS)])
        yield s
    for way in WAYS:
        s = Scenario(f"windows on a split under {way}", size)
        for group in split(s, s.world):
            every_call(s, group, s.random.choice(ELEMENTS), way)
        yield s
        s = Scenario(f"contended window under {way}", size)
        contention(s, way)
        yield s
    s = Scenario("empty and long accesses", size)
    extreme_lengths(s, WAYS[size % len(WAYS)])
    yield s
    s = Scenario("exclusion by locks", size)
    exclusion(s)
    yield s
