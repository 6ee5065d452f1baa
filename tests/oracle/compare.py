"""Holding Convoke's results to MPICH's."""

import struct
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

from scenario import Scenario, Step
from sides import Result, results
from values import LARGEST_FLOAT

EPSILON = {"f32": 2.0**-23, "f64": 2.0**-52}


def tolerance(step: Step, size: int, expected: float) -> float:
    """Either side rounds once for each rank, by at most half an epsilon of a partial result."""
    epsilon = EPSILON.get(step.element.name, 0)
    scales = {"Sum": size * LARGEST_FLOAT, "Product": abs(expected)}
    return size * epsilon * scales.get(str(step.arguments.get("operator")), 0)


def is_as_balanced(step: Step, theirs: list[int], ours: list[int]) -> bool:
    """The two ways in which docs/mpi.md says that balanced dimensions may differ."""
    [cells], given = step.numbers("cells"), step.numbers("dimensions")
    if all(given):
        return prod(given) != cells and ours == [-1]
    if not prod(theirs) == prod(ours) == cells:
        return False
    free = [axis for axis, extent in enumerate(given) if extent == 0]
    their_choice, our_choice = ([side[axis] for axis in free] for side in (theirs, ours))
    return (
        all(extent in (0, ours[axis]) for axis, extent in enumerate(given))
        and our_choice == sorted(our_choice, reverse=True)
        and our_choice[0] - our_choice[-1] == their_choice[0] - their_choice[-1]
        and our_choice < their_choice
    )


def difference(step: Step, size: int, mpi: Result, convoke: Result) -> str | None:
    if mpi.answers != convoke.answers:
        if step.call == "balanced_dimensions" and is_as_balanced(step, mpi.answers, convoke.answers):
            return None
        return f"MPICH answers {mpi.answers}, and Convoke {convoke.answers}"
    if mpi.output == convoke.output:
        return None
    pairs = zip(*(struct.iter_unpack(step.element.layout, side.output) for side in (mpi, convoke)), strict=True)
    for index, (theirs, ours) in enumerate(pairs):
        is_near = len(ours) == 1 and abs(ours[0] - theirs[0]) <= tolerance(step, size, theirs[0])
        if ours != theirs and not is_near:
            mpich, here = (value[0] if len(value) == 1 else value for value in (theirs, ours))
            return f"element {index} is {mpich} in MPICH, and {here} in Convoke"
    return None


def differences(folder: Path, scenarios: Sequence[Scenario]) -> Iterator[str]:
    """The first in each step of each rank."""
    size = scenarios[0].size
    for rank in range(size):
        steps = [step for scenario in scenarios for step in scenario.steps[rank]]
        names = [scenario.name for scenario in scenarios for _ in scenario.steps[rank]]
        sides = results("mpi", folder, rank, steps), results("convoke", folder, rank, steps)
        for name, step, mpi, convoke in zip(names, steps, *sides, strict=True):
            if found := difference(step, size, mpi, convoke):
                yield f"{name}, rank {rank}, `{step}`: {found}"
