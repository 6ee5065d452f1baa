"""New communicators, with collectives on them; multicast; rank translation."""

from collections.abc import Callable, Iterator

from scenario import Group, Scenario
from values import ELEMENTS

from .collectives import any_collective

KINDS = [
    "split with tied keys",
    "split with negative keys",
    "split with ranks that opt out",
    "split with no members",
    "split of a split",
    "duplicate of a split",
    "subset out of order",
    "subset that outsiders call",
    "subset that outsiders do not call",
    "multicast from a listed root",
    "multicast from an unlisted root",
    "multicast that leaves ranks out",
    "multicast, long",
    "translation to nobody",
]
PALETTES: list[list[int | None]] = [[5], [0, 1], [0, 2**31 - 1, None], [4, 4, 4, None], [0, 1, 2]]
KEYS = [-(2**31), -7, -1, 0, 0, 3, 3, 2**31 - 1]
Maker = Callable[[Scenario, Group], list[Group]]


def split(s: Scenario, parent: Group) -> list[Group]:
    palette = s.random.choice(PALETTES)
    colours = [s.random.choice(palette) for _ in range(parent.size)]
    keys = [s.random.choice(KEYS) for _ in range(parent.size)]
    order = sorted(range(parent.size), key=lambda rank: keys[rank])
    used = sorted({colour for colour in colours if colour is not None})
    parts = [[rank for rank in order if colours[rank] == colour] for colour in used]
    slot = s.next_slot
    for rank in range(parent.size):
        s.add(parent, rank, "split", colour=colours[rank], key=keys[rank], as_=slot)
    for part in parts:
        s.note("split with tied keys", len({keys[rank] for rank in part}) < len(part))
        s.note("split with negative keys", keys[part[0]] < 0 <= keys[part[-1]])
        s.note("split with ranks that opt out", None in colours)
    return s.new_groups(parent, parts)


def duplicate(s: Scenario, parent: Group) -> list[Group]:
    groups = s.new_groups(parent, [range(parent.size)])
    s.add_all(parent, "duplicate", as_=groups[0].slot)
    return groups


def some_ranks(s: Scenario, group: Group) -> list[int]:
    return s.random.sample(range(group.size), s.random.randint((group.size + 1) // 2, group.size))


def subset(s: Scenario, parent: Group) -> list[Group]:
    ranks, all_call = some_ranks(s, parent), s.random.random() < 0.5
    groups = s.new_groups(parent, [ranks])
    for rank in range(parent.size) if all_call else ranks:
        s.add(parent, rank, "subset", ranks=ranks, as_=groups[0].slot)
    s.note("subset out of order", ranks != sorted(ranks))
    s.note(f"subset that outsiders {'call' if all_call else 'do not call'}", len(ranks) < parent.size)
    return groups


def multicast(s: Scenario, group: Group, length: int) -> None:
    """`length` is in bytes."""
    ranks, root, element = some_ranks(s, group), s.random.randrange(group.size), s.random.choice(ELEMENTS)
    for rank in range(group.size):
        if rank == root or rank in ranks or s.random.random() < 0.5:
            data = s.buffer(element, length // element.width)
            s.add(group, rank, "multicast", type=element, root=root, ranks=ranks, out=data)
    s.note(f"multicast from {'a listed' if root in ranks else 'an unlisted'} root")
    s.note("multicast that leaves ranks out", len({root, *ranks}) < group.size)
    s.note("multicast, long", length > 256 << 10 and len(ranks) > 4)


def descend(s: Scenario, parent: Group, makers: list[Maker]) -> None:
    for group in makers[0](s, parent):
        s.add_all(group, "translate", to=parent.slot)
        for rank in range(parent.size):
            if parent.members[rank] in group.members:
                s.add(parent, rank, "translate", to=group.slot)
        s.note("translation to nobody", group.size < parent.size)
        any_collective(s, group)
        if makers[1:]:
            s.note(f"{makers[1].__name__} of a {makers[0].__name__}", group.size > 1)
            descend(s, group, makers[1:])
        else:
            multicast(s, group, 100)
        any_collective(s, group)


def scenarios(size: int) -> Iterator[Scenario]:
    chains: list[list[Maker]] = [[split], [split, split], [duplicate], [subset], [split, duplicate], [subset, split]]
    for makers in chains:
        s = Scenario(" then ".join(maker.__name__ for maker in makers), size)
        descend(s, s.world, makers)
        any_collective(s, s.world)
        yield s
    s = Scenario("multicast", size)
    for length in [0, 24, 300_000]:
        multicast(s, s.world, length)
    yield s
    s = Scenario("split with no members", size, {"split with no members"})
    s.add_all(s.world, "split", key=0, as_=s.next_slot)
    yield s
