"""Discretisations of a domain, in ladders from coarse to fine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from math import inf

from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh

COARSEST = {1: 6, 2: 6, 3: 3}  # cells a side
# Automatic refinement stops here. A pinned or supplied mesh may be larger.
MOST_UNKNOWNS = {1: 50_000, 2: 150_000, 3: 70_000}


@dataclass(frozen=True)
class Level:
    degree: int
    cells: int = 0  # a side, of a mesh that fempde makes
    refinements: int = 0  # of a mesh that the user supplied

    def mesh(self, domain: Domain) -> Mesh:
        if domain.meshed:
            return _refined(domain.mesh(), self.refinements)
        return domain.mesh(self.cells, min(max(self.degree, 2), 4))

    def size(self, domain: Domain) -> int:
        """About how many unknowns it has, without making its mesh."""
        d, mesh = domain.dimension, domain.mesh(COARSEST[domain.dimension])
        finer = 2**self.refinements if domain.meshed else self.cells / COARSEST[d]
        return round(len(mesh.cells) / (1, 2, 6)[d - 1] * (finer * self.degree) ** d)

    def reference(self, domain: Domain) -> Level:
        """A level whose error is far below this one's, whether or not the solution is smooth."""
        degree = max(self.degree + 1, 3)
        if domain.meshed:
            both = Level(min(degree, 4), 0, self.refinements + 1)
        else:
            both = Level(min(degree, 4), max(round(1.6 * self.cells), self.cells + 2))
        cheap = (each for each in (both, replace(self, degree=degree)) if each.is_cheap(domain))
        return next(cheap, replace(self, degree=self.degree + 1))

    def is_cheap(self, domain: Domain) -> bool:
        return self.size(domain) <= MOST_UNKNOWNS[domain.dimension] / 3


def ladder(domain: Domain) -> list[Level]:
    """The levels to try in turn, which keep to the user's pins: first the degree, then the mesh."""
    pinned = domain.degree
    if domain.cells is not None and not domain.meshed:
        steps: Iterator[Level] = (
            Level(k, domain.cells) for k in ([pinned] if pinned else (2, 3, 4))
        )
    elif domain.meshed and pinned:
        steps = iter([Level(pinned)])
    elif domain.meshed:
        steps = _raised_and_refined(domain)
    else:
        first = COARSEST[domain.dimension]
        sides = (round(first * 2 ** (k / 2)) for k in count())
        steps = (Level(pinned or 4, cells) for cells in sides)
    return _while_small(domain, steps)


def simulation_ladder(domain: Domain) -> list[Level]:
    """Levels that ignore the pins and avoid a fit's own, so that no data flatter a fit's mesh.

    A large supplied mesh leaves no room for that, and shares degrees 2 and 3 with a fit.
    """
    if domain.meshed:
        own = [Level(5, 0, refinements) for refinements in range(12)]
        steps = [Level(2), Level(3), *own] if own[1].size(domain) > 50_000 else own
    else:
        first = COARSEST[domain.dimension]
        degree = 5 if domain.dimension < 3 else 4
        steps = [Level(degree, round(first * 1.7**k) + 2) for k in range(20)]
    return _while_small(domain, iter(steps))


def refine_until_settled[Result](
    results: Iterable[Result],
    change: Callable[[Result, Result], float],
    settled: Callable[[Result, float, float], bool],
) -> tuple[Result, Result, float | None]:
    """The last two of some ever finer results, made only as needed, and the change between them.

    `change` takes the coarser and the finer. `settled` takes the finer, that change and the one
    before. A single result is returned twice, with no change.
    """
    results = iter(results)
    coarse = fine = next(results)
    found: float | None = None
    for finer in results:
        coarse, fine, last = fine, finer, inf if found is None else found
        if settled(fine, found := change(coarse, fine), last):
            break
    return coarse, fine, found


def _raised_and_refined(domain: Domain) -> Iterator[Level]:
    yield from (Level(k) for k in (1, 2) if k == 2 or Level(1).size(domain) > 2000)
    for refinements in count():
        yield from (Level(k, 0, refinements) for k in (3, 4))


def _while_small(domain: Domain, steps: Iterator[Level]) -> list[Level]:
    levels = [next(steps)]
    for level in steps:
        if level.size(domain) > MOST_UNKNOWNS[domain.dimension]:
            break
        levels.append(level)
    return levels


@lru_cache(maxsize=4)
def _refined(mesh: Mesh, times: int) -> Mesh:
    return _refined(mesh, times - 1).refined() if times else mesh
