"""The comparisons that a study makes: each variant with its parent, the crossed grid's, and the claims'."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import prod

from qa.config.expansion import format_level
from qa.config.grid import Claim, Grid


@dataclass(frozen=True)
class Contrast:
    weights: frozenset[tuple[str, float]]  # by variant; they sum to zero
    measure: str = "f1"


def make_difference_contrast(variant: str, than: str, measure: str = "f1") -> Contrast:
    return Contrast(frozenset({(variant, 1.0), (than, -1.0)}), measure)


def collect_contrasts(grid: Grid, study: str) -> set[Contrast]:
    claimed = (contrast for _, contrasts in list_claim_contrasts(grid, study) for contrast in contrasts)
    crossed = (contrast for *_, contrast in list_crossed_contrasts(grid, study))
    return {*list_parent_contrasts(grid, study).values(), *claimed, *crossed}


def list_parent_contrasts(grid: Grid, study: str) -> dict[str, Contrast]:
    parents = {name: grid.variants[name].parent for name in grid.list_variants(study)}
    return {name: make_difference_contrast(name, parent) for name, parent in parents.items() if parent}


def list_claim_contrasts(grid: Grid, study: str) -> list[tuple[Claim, list[Contrast]]]:
    """A claim has one contrast, or one for each variant that it `exceeds`. It has none if the grid lacks a variant."""
    return [(c, _make_claim_contrasts(grid, c)) for c in grid.claims if c.variant in grid.list_variants(study)]


def _make_claim_contrasts(grid: Grid, claim: Claim) -> list[Contrast]:
    parents = {name: variant.parent for name, variant in grid.variants.items()}
    if claim.than not in grid.variants or not all(map(parents.get, claim.exceeds)):
        return []
    assert claim.than is not None
    contrasts = []
    for rival in claim.exceeds:
        weights = Counter([claim.variant, str(parents[rival])])
        weights.subtract([claim.than, rival])
        contrasts.append(Contrast(frozenset((name, float(w)) for name, w in weights.items() if w), claim.measure))
    return contrasts or [make_difference_contrast(claim.variant, claim.than, claim.measure)]


def list_crossed_contrasts(grid: Grid, study: str) -> Iterator[tuple[str, str, Contrast]]:
    """Base, term and contrast of every main effect and interaction.

    A main effect is a level against its axis's first, averaged over the other axes. An interaction is how
    much one such effect changes with another.
    """
    for base, group in grid.group_cells(study).items():
        cells = {cell.variant: {axis: format_level(level) for axis, level in cell.levels.items()} for cell in group}
        levels = {
            axis: list(dict.fromkeys(cell[axis] for cell in cells.values())) for axis in next(iter(cells.values()))
        }
        for axes in (axes for order in range(len(levels)) for axes in combinations(levels, order + 1)):
            averaged = prod(len(levels[axis]) for axis in levels if axis not in axes)
            for chosen in product(*(levels[axis][1:] for axis in axes)):
                term = dict(zip(axes, chosen, strict=True))
                signs = {
                    name: prod((cell[axis] == level) - (cell[axis] == levels[axis][0]) for axis, level in term.items())
                    for name, cell in cells.items()
                }
                weights = frozenset((name, sign / averaged) for name, sign in signs.items() if sign)
                yield base, " × ".join(f"{axis}={level}" for axis, level in term.items()), Contrast(weights)
