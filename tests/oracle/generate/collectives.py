"""Every collective at several lengths, and every operator on every type that it takes."""

from collections.abc import Iterator
from itertools import pairwise

from scenario import Group, Scenario
from values import AFFINE, ELEMENTS, FLOATS, INTEGERS, LOCATED, Element

# The lengths of `in` and of `out`: none (-), this rank's block (b), all blocks (a), or as the first letter
# says at the root and as the second elsewhere. Then the bytes of the longest buffer at which Convoke
# changes its algorithm, or for want of that stops sending eagerly.
MOVING = {
    "broadcast": ("-", "b", 256 << 10),
    "scatter": ("a-", "b", 32 << 10),
    "scatter_in_place": ("-", "ab", 32 << 10),
    "scatterv": ("a-", "b", 256 << 10),
    "gather": ("b", "a-", 32 << 10),
    "gather_in_place": ("-", "ab", 32 << 10),
    "gatherv": ("b", "a-", 256 << 10),
    "allgather": ("b", "a", 256 << 10),
    "allgather_in_place": ("-", "a", 256 << 10),
    "allgatherv": ("b", "a", 256 << 10),
    "allgatherv_in_place": ("-", "a", 256 << 10),
    "alltoall": ("a", "a", 9 * 256),
    "alltoall_in_place": ("-", "a", 9 * 256),
    "alltoallv": ("a", "a", 9 * 256),
    "scatterv_at": ("a-", "b", 256 << 10),
    "gatherv_at": ("b", "a-", 256 << 10),
    "allgatherv_at": ("b", "a", 256 << 10),
    "allgatherv_in_place_at": ("-", "a", 256 << 10),
    "alltoallv_at": ("a", "a", 9 * 256),
}
REDUCING = {
    "reduce": ("-", "b", 64 << 10),
    "reduce_into": ("b", "b-", 64 << 10),
    "allreduce": ("-", "b", 64 << 10),
    "allreduce_into": ("b", "b", 64 << 10),
    "scan": ("-", "b", 256 << 10),
    "scan_into": ("b", "b", 256 << 10),
    "exscan": ("-", "b", 256 << 10),
    "exscan_into": ("b", "b", 256 << 10),
    "reduce_scatter": ("a", "b", 4 << 10),
    "reduce_scatterv": ("a", "b", 4 << 10),
}
CALLS = MOVING | REDUCING
UNEVEN = [call for call in CALLS if call.removesuffix("_at").removesuffix("_in_place").endswith("v")]
OPERATORS = {
    **dict.fromkeys(["Sum", "Product", "Min", "Max"], INTEGERS + FLOATS),
    **dict.fromkeys(["LogicalAnd", "LogicalOr", "LogicalXor", "BitAnd", "BitOr", "BitXor"], INTEGERS),
    **dict.fromkeys(["MinLoc", "MaxLoc"], LOCATED),
    "compose": [AFFINE],
}
# More than the 512 KiB through which collectives stream.
LONG = 700_000
LENGTHS = ["empty", "short", "at its threshold", "past its threshold", "long"]

KINDS = [
    "barrier",
    *(f"{call}, {length}" for call in CALLS for length in LENGTHS),
    *(f"{call} with some counts of zero" for call in UNEVEN),
    *(f"{operator} of {element}" for operator, elements in OPERATORS.items() for element in elements),
    *(f"{call} by compose, {length}" for call in REDUCING for length in ["short", "past its threshold"]),
]


def uneven(s: Scenario, call: str, total: int, parts: int) -> list[int]:
    cuts = [s.random.randint(0, total) for _ in range(parts - 1)]
    if len(cuts) > 1 and s.random.random() < 0.5:
        cuts[0] = s.random.choice([0, total, cuts[1]])
    counts = [end - start for start, end in pairwise([0, *sorted(cuts), total])]
    s.note(f"{call} with some counts of zero", 0 in counts and total > 0)
    return counts


def lay_out(s: Scenario, call: str, counts: list[int]) -> tuple[list[int] | None, int]:
    """Where one rank's blocks start, and their buffer's length. With `_at` they lie in any order, with gaps."""
    if not call.endswith("_at"):
        return None, sum(counts)
    starts, end = [0] * len(counts), s.random.randint(0, 2)
    for rank in s.random.sample(range(len(counts)), len(counts)):
        starts[rank] = end
        end += counts[rank] + s.random.randint(0, 2)
    return starts, end


def alltoallv(s: Scenario, group: Group, call: str, element: Element, total: int) -> None:
    # The lesser of two shares, so that no rank sends or receives more than the total.
    rows = [uneven(s, call, total, group.size) for _ in range(group.size)]
    columns = [uneven(s, call, total, group.size) for _ in range(group.size)]
    matrix = [[min(count, columns[to][rank]) for to, count in enumerate(row)] for rank, row in enumerate(rows)]
    for rank, counts in enumerate(matrix):
        incoming = [row[rank] for row in matrix]
        (starts, sent), (places, received) = lay_out(s, call, counts), lay_out(s, call, incoming)
        s.add(
            group,
            rank,
            call,
            type=element,
            counts=counts,
            starts=starts,
            incoming=incoming,
            places=places,
            in_=s.buffer(element, sent),
            out=s.buffer(element, received),
        )


def collective(s: Scenario, group: Group, call: str, element: Element, count: int, operator: str | None) -> None:
    """With blocks of `count` elements, or of that many on average."""
    if call.startswith("alltoallv"):
        alltoallv(s, group, call, element, count * group.size)
        return
    counts = uneven(s, call, count * group.size, group.size) if call in UNEVEN else [count] * group.size
    root = s.random.randrange(group.size)
    for rank in range(group.size):
        starts, whole = lay_out(s, call, counts)
        lengths = {"-": 0, "b": counts[rank], "a": whole}
        sent, received = (s.buffer(element, lengths[code[0 if rank == root else -1]]) for code in CALLS[call][:2])
        s.add(
            group,
            rank,
            call,
            type=element,
            operator=operator,
            root=root,
            count=None if call in UNEVEN else count,
            counts=counts if call in UNEVEN else None,
            starts=starts,
            in_=sent,
            out=received,
        )


def any_operands(s: Scenario, call: str) -> tuple[Element, str | None]:
    if call in MOVING:
        return s.random.choice(ELEMENTS), None
    operator = "compose" if s.random.random() < 0.4 else s.random.choice(list(OPERATORS))
    return s.random.choice(OPERATORS[operator]), operator


def any_collective(s: Scenario, group: Group) -> None:
    call = s.random.choice(list(CALLS))
    element, operator = any_operands(s, call)
    collective(s, group, call, element, s.random.randint(1, 9), operator)


def at_every_length(call: str, size: int) -> Scenario:
    s = Scenario(call, size)
    source, target, threshold = CALLS[call]
    blocks = size if "a" in source + target else 1
    for length in LENGTHS if size in (2, 5, 8) else LENGTHS[:-1]:
        element, operator = any_operands(s, call)
        at, long = (limit // (element.width * blocks) for limit in (threshold, LONG))
        count = [0, s.random.randint(1, 20), at, at + 1, long][LENGTHS.index(length)]
        collective(s, s.world, call, element, count, operator)
        # With fewer ranks, some collectives have only one algorithm.
        s.note(f"{call}, {length}", size > 4)
        s.note(f"{call} by {operator}, {length}", size > 2)
    return s


def scenarios(size: int) -> Iterator[Scenario]:
    s = Scenario("barrier", size, {"barrier"})
    s.add_all(s.world, "barrier")
    yield s
    yield from (at_every_length(call, size) for call in CALLS)
    for operator, elements in OPERATORS.items():
        s = Scenario(operator, size)
        # Each pair of an operator and a type comes up in every other launch.
        for element in elements[size % 2 :: 2] or elements:
            collective(s, s.world, s.random.choice(list(REDUCING)), element, s.random.randint(30, 70), operator)
            s.note(f"{operator} of {element}", size > 1)
        yield s
