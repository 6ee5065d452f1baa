"""The scenarios, a module for each family of calls. Each names the kinds of case that must occur."""

from scenario import Scenario

from . import collectives, grids, groups, views, windows

FAMILIES = [
    (collectives.scenarios, collectives.KINDS),
    (groups.scenarios, groups.KINDS),
    (grids.scenarios, grids.KINDS),
    (views.scenarios, views.KINDS),
    (windows.scenarios, windows.KINDS),
]
KINDS = {kind for _, kinds in FAMILIES for kind in kinds}
# With 9 ranks alltoall changes its algorithm, and 12 make a grid whose three sides are all above 1.
SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12]


def scenarios(size: int) -> list[Scenario]:
    every = [scenario for family, _ in FAMILIES for scenario in family(size)]
    for scenario in every:
        scenario.finish()
    return every
