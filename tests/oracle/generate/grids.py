"""Balanced dimensions, grids and their queries, shifts, sub-grids and neighbour exchanges."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod

from scenario import Group, Scenario
from values import ELEMENTS

from .collectives import any_collective
from .groups import split

EXCHANGES = ["neighbour_allgather", "neighbour_alltoall"]
# MPICH 5.0 fails in a long MPI_Sendrecv_replace of MPI_DOUBLE_INT.
UNPADDED = [element for element in ELEMENTS if element.name != "located_f64"]
KINDS = [
    "balanced dimensions, all free",
    "balanced dimensions, some given",
    "balanced dimensions, impossible",
    "grid of a split",
    "coordinates that wrap",
    "coordinates past an open edge",
    *(f"grid of {length} dimensions" for length in range(1, 5)),
    *(f"sub-grid of {length} dimensions" for length in range(4)),
    *(f"{call} {way}" for call in ["sendrecv", "sendrecv_replace"] for way in ["past an open edge", "round an end"]),
    *(f"shift {way}" for way in ["by nothing", "backwards", "by more than the extent"]),
    *(f"{call} with a periodic extent of {extent}" for call in EXCHANGES for extent in [1, 2, 3]),
    *(f"{call} with an open edge" for call in EXCHANGES),
]


@dataclass
class Grid:
    group: Group
    dimensions: list[int]
    periodic: list[int]


def balance() -> Iterator[Scenario]:
    for length in range(1, 6):
        s = Scenario(f"{length} balanced dimensions", 1, {"balanced dimensions, all free"})
        for cells in [*range(1, 5001), *(s.random.randint(1, 65_536) for _ in range(500)), 65_536]:
            s.add_all(s.world, "balanced_dimensions", cells=cells, dimensions=[0] * length)
        for cells in range(1, 1001):
            given = [s.random.choice([0, 0, 0, 1, 2, 3, 4]) for _ in range(length)]
            s.add_all(s.world, "balanced_dimensions", cells=cells, dimensions=given)
            fits = cells % prod(filter(None, given)) == 0
            s.note("balanced dimensions, some given", fits and any(given) and not all(given))
            s.note("balanced dimensions, impossible", not fits)
        yield s


def make(s: Scenario, parent: Group, length: int) -> Grid:
    dimensions, rest = [1] * length, parent.size
    for factor in range(2, parent.size + 1):
        while rest % factor == 0:
            dimensions[s.random.randrange(length)] *= factor
            rest //= factor
    periodic = [s.random.randrange(2) for _ in dimensions]
    [group] = s.new_groups(parent, [range(parent.size)])
    s.add_all(parent, "grid", dimensions=dimensions, periodic=periodic, as_=group.slot)
    s.note(f"grid of {length} dimensions", parent.size > 1)
    return Grid(group, dimensions, periodic)


def cut(s: Scenario, grid: Grid) -> list[Grid]:
    """MPI keeps dimensions in their order, so they are listed in it."""
    axes = range(len(grid.dimensions))
    kept = sorted(s.random.sample(axes, s.random.randint(0, len(axes))))
    parts: dict[tuple[int, ...], list[int]] = {}
    for rank, at in enumerate(product(*map(range, grid.dimensions))):
        parts.setdefault(tuple(at[axis] for axis in axes if axis not in kept), []).append(rank)
    s.add_all(grid.group, "sub_grid", kept=kept, as_=s.next_slot)
    s.note(f"sub-grid of {len(kept)} dimensions", grid.group.size > 1)
    dimensions, periodic = ([each[axis] for axis in kept] for each in (grid.dimensions, grid.periodic))
    return [Grid(group, dimensions, periodic) for group in s.new_groups(grid.group, list(parts.values()))]


def query(s: Scenario, grid: Grid) -> None:
    s.add_all(grid.group, "coordinates")
    for _ in range(12):
        at = [s.random.randint(-2 * n, 2 * n) if s.random.random() < 0.4 else n // 2 for n in grid.dimensions]
        s.add_all(grid.group, "rank_at", coordinates=at)
        outside = [wraps for x, n, wraps in zip(at, grid.dimensions, grid.periodic, strict=True) if not 0 <= x < n]
        s.note("coordinates that wrap" if all(outside) else "coordinates past an open edge", bool(outside))
    for axis, extent in enumerate(grid.dimensions):
        for step in [*range(-2 * extent - 1, 2 * extent + 2), -1_000_003, 1_000_003]:
            s.add_all(grid.group, "shift", dimension=axis, step=step)
            s.note("shift by nothing", step == 0)
            s.note("shift backwards", step < 0)
            s.note("shift by more than the extent", step > extent)


def exchange(s: Scenario, grid: Grid) -> None:
    group, sides = grid.group, 2 * len(grid.dimensions)
    for axis, extent in enumerate(grid.dimensions):
        call, element = s.random.choice(["sendrecv", "sendrecv_replace"]), s.random.choice(UNPADDED)
        step, count = s.random.randint(-extent - 1, extent + 1), s.random.choice([1, 7, 300_000 // element.width])
        for rank in range(group.size):
            sent, received = s.buffer(element, count), s.buffer(element, count + 2 * (call == "sendrecv"))
            s.add(group, rank, call, type=element, dimension=axis, step=step, in_=sent, out=received)
        s.note(f"{call} {'round an end' if grid.periodic[axis] else 'past an open edge'}", 0 < abs(step) < extent)
    for call, blocks in zip(EXCHANGES, [1, sides], strict=True):
        element, count = s.random.choice(ELEMENTS), s.random.choice([0, 1, 5, 5, 3000])
        for rank in range(group.size):
            sent, received = s.buffer(element, blocks * count), s.buffer(element, sides * count)
            s.add(group, rank, call, type=element, count=count, in_=sent, out=received)
        for extent, wraps in zip(grid.dimensions, grid.periodic, strict=True):
            s.note(f"{call} with {f'a periodic extent of {extent}' if wraps else 'an open edge'}", count > 0)


def explore(s: Scenario, grid: Grid) -> None:
    query(s, grid)
    exchange(s, grid)
    any_collective(s, grid.group)


def scenarios(size: int) -> Iterator[Scenario]:
    if size == 1:
        yield from balance()
    for length in range(1, 5):
        s = Scenario(f"grid of {length} dimensions", size)
        grid = make(s, s.world, length)
        explore(s, grid)
        for part in cut(s, grid):
            explore(s, part)
        yield s
    s = Scenario("grid of a split", size)
    for group in split(s, s.world):
        explore(s, make(s, group, 2))
        s.note("grid of a split", 1 < group.size < size)
    yield s
