"""A scenario is plain data: for each rank, a list of calls with their arguments.

A launch's folder has the file `values`, and a `script-RANK` with a line for each step:

    gatherv on=0 type=i32 root=1 counts=2,0,5 in=4800016,2 out=4803000,7

`on` is the slot of a communicator, of which 0 is the world, and `as` is the slot for a new one. The buffers
`in` and `out` are both filled from `values`, so an element that should have been left alone shows too.

For each step a side writes a line of integers to `SIDE-answers-RANK`, in which -1 is nobody or an error, and
all of `out` to `SIDE-outputs-RANK`.

A new family of calls is a file in each of `generate`, `mpi` and `convoke`, and an entry in each one's `FAMILIES`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import values
from values import Element

Argument = int | str | Element | Sequence[int]


@dataclass
class Step:
    call: str
    arguments: dict[str, Argument]

    def __str__(self) -> str:
        def word(value: Argument) -> str:
            return str(value) if isinstance(value, int | str | Element) else ",".join(map(str, value))

        return " ".join([self.call, *(f"{key}={word(value)}" for key, value in self.arguments.items())])

    def numbers(self, key: str) -> list[int]:
        value = self.arguments.get(key, [])
        assert not isinstance(value, str | Element)
        return [value] if isinstance(value, int) else list(value)

    @property
    def element(self) -> Element:
        return values.NAMED[str(self.arguments.get("type", "u8"))]

    @property
    def output_bytes(self) -> int:
        return self.element.width * sum(self.numbers("out")[1:])


@dataclass(frozen=True)
class Group:
    """A communicator, with the world's rank for each of its own."""

    slot: int
    members: Sequence[int]

    @property
    def size(self) -> int:
        return len(self.members)


@dataclass
class Scenario:
    """Its name is its seed, so it stays the same when others are added."""

    title: str
    size: int
    # What it covers besides its calls.
    kinds: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.name = f"{self.title} on {self.size} ranks"
        self.random = Random(self.name)
        self.world = Group(0, range(self.size))
        self.steps: list[list[Step]] = [[] for _ in range(self.size)]
        self.groups: list[Group] = []

    def add(self, group: Group, rank: int, call: str, **arguments: Argument | None) -> None:
        """A step for one rank of `group`. A key may end in `_`, and an argument of None is left out."""
        given = {key.rstrip("_"): value for key, value in arguments.items() if value is not None}
        self.steps[group.members[rank]].append(Step(call, {"on": group.slot, **given}))

    def add_all(self, group: Group, call: str, **arguments: Argument | None) -> None:
        for rank in range(group.size):
            self.add(group, rank, call, **arguments)

    def buffer(self, element: Element, length: int) -> list[int]:
        return values.buffer(element, length, self.random)

    @property
    def next_slot(self) -> int:
        return len(self.groups) + 1

    def new_groups(self, parent: Group, parts: Sequence[Sequence[int]]) -> list[Group]:
        """Groups of the parent's ranks, which one call makes, and which so share a slot."""
        groups = [Group(self.next_slot, [parent.members[rank] for rank in part]) for part in parts]
        self.groups += groups
        return groups

    def note(self, kind: str, holds: bool = True) -> None:
        if holds:
            self.kinds.add(kind)

    def finish(self) -> None:
        for group in reversed(self.groups):
            self.add_all(group, "drop")
