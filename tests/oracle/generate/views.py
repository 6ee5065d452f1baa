"""Views, against MPI's derived datatypes.

An array has a shape, `in_shape` or `out_shape`. A view of it is a list: the start on each axis, the end on each,
the step on each, and then 1 if it is transposed. The root of a scatter or gather lists one for each rank.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from scenario import Group, Scenario
from values import NAMED

from .groups import subset

TYPES = [NAMED[name] for name in ["u8", "i32", "f64"]]
FORMS = ["view to view", "view to slice", "slice to view"]
KINDS = [
    *FORMS,
    *(f"{kind} view of {length} dimensions" for kind in ["block", "strided"] for length in [1, 2, 3]),
    "transposed view",
    "empty view",
    "view that is not filled",
    "columns of one matrix",
    "scatter_views",
    "gather_views",
]


@dataclass
class View:
    starts: list[int]
    ends: list[int]
    steps: list[int]
    transposed: bool

    def numbers(self) -> list[int]:
        return [*self.starts, *self.ends, *self.steps, int(self.transposed)]


def embed(s: Scenario, extents: list[int], top: int = 0) -> tuple[list[int], View]:
    """An array's shape, and a view of it with these extents which starts at or below row `top`."""
    is_block = s.random.random() < 0.5
    steps = [1 if is_block else s.random.randint(1, 3) for _ in extents]
    starts = [s.random.randint(0, 2) for _ in extents]
    starts[0] += top
    spans = [max(0, extent * step - s.random.randrange(step)) for extent, step in zip(extents, steps, strict=True)]
    ends = [start + span for start, span in zip(starts, spans, strict=True)]
    view = View(starts, ends, steps, not is_block and s.random.random() < 0.5)
    s.note(f"{'block' if is_block else 'strided'} view of {len(extents)} dimensions", is_block or max(steps) > 1)
    s.note("transposed view", view.transposed and sum(extent > 1 for extent in extents) > 1)
    s.note("empty view", 0 in extents)
    return [end + s.random.randint(1, 2) for end in ends], view


def any_extents(s: Scenario, length: int) -> list[int]:
    return [s.random.choice([0, 1, 2, 2, 3, 3, 4, 4, 5, 5]) for _ in range(length)]


def exchange(s: Scenario, group: Group, form: str, length: int) -> None:
    element, extents, spare = s.random.choice(TYPES), any_extents(s, length), s.random.randrange(2)
    for rank in range(group.size):
        in_shape, source = embed(s, extents)
        out_shape, target = embed(s, [extent + spare for extent in reversed(extents)])
        s.add(
            group,
            rank,
            "exchange_views",
            type=element,
            to=(rank + 1) % group.size,
            from_=(rank - 1) % group.size,
            in_shape=in_shape,
            in_view=source.numbers() if form.startswith("view") else None,
            out_shape=out_shape,
            out_view=target.numbers() if form.endswith("view") else None,
            in_=s.buffer(element, prod(in_shape if form.startswith("view") else extents)),
            out=s.buffer(element, prod(out_shape)),
        )
    s.note(form, 0 not in extents)
    s.note("view that is not filled", form.endswith("view") and spare > 0 and 0 not in extents)


def swap_columns(s: Scenario, group: Group) -> None:
    element, rows = s.random.choice(TYPES), s.random.choice([1, 6, 2000])
    for rank in range(group.size):
        width = s.random.randint(2, 9)
        s.add(
            group,
            rank,
            "swap_columns",
            type=element,
            to=(rank - 1) % group.size,
            from_=(rank + 1) % group.size,
            out_shape=[rows, width],
            columns=s.random.sample(range(width), 2),
            out=s.buffer(element, rows * width),
        )
    s.note("columns of one matrix")


def tiles(s: Scenario, group: Group, call: str, length: int) -> None:
    element, root = s.random.choice(TYPES), s.random.randrange(group.size)
    extents = [any_extents(s, length) for _ in range(group.size)]
    # Each tile lies below the one before, since those of a gather must not overlap.
    whole, all_tiles = [0] * length, []
    for each in extents:
        shape, tile = embed(s, each, top=whole[0])
        whole = [max(pair) for pair in zip(whole, shape, strict=True)]
        all_tiles += tile.numbers()
    for rank in range(group.size):
        shape, own = embed(s, extents[rank])
        sides = [(whole, all_tiles) if rank == root else ([0] * length, []), (shape, own.numbers())]
        (in_shape, source), (out_shape, target) = sides if call == "scatter_views" else sides[::-1]
        s.add(
            group,
            rank,
            call,
            type=element,
            root=root,
            in_shape=in_shape,
            in_view=source,
            out_shape=out_shape,
            out_view=target,
            in_=s.buffer(element, prod(in_shape)),
            out=s.buffer(element, prod(out_shape)),
        )
    s.note(call, group.size > 1)


def scenarios(size: int) -> Iterator[Scenario]:
    for length in [1, 2, 3]:
        s = Scenario(f"views of {length} dimensions", size)
        [group] = subset(s, s.world) if s.random.random() < 0.3 else [s.world]
        for form in FORMS:
            exchange(s, group, form, length)
        for call in ["scatter_views", "gather_views"]:
            tiles(s, group, call, length)
        if length == 2:
            swap_columns(s, group)
        yield s
