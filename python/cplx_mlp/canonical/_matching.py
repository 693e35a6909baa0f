"""How near two units come under their symmetry, and the merging of those that meet."""

from typing import NamedTuple

import numpy as np
import scipy

from cplx_kernels._traits import ANY_PHASE, Symmetry
from cplx_mlp.canonical._layers import Layer, absorb, move, norms, reciprocal
from cplx_mlp.canonical._symmetry import ROOTS, phase, whole_periods

#: Inner products lose half the digits of a small distance, so they only rule out pairs of units
#: that are this much further apart than the tolerance. The other pairs are subtracted.
_MARGIN = 1e-3


class Fit(NamedTuple):
    """For each pair of units, the best move of the second and the inner product that it gives."""

    score: np.ndarray
    turn: np.ndarray
    conjugate: np.ndarray


def fit(
    symmetry: Symmetry, target: np.ndarray, rows: np.ndarray, outgoing: np.ndarray | float = 0.0
) -> Fit:
    """Turn every one of `rows` (..., J, n) toward every one of `target` (..., I, n).

    `outgoing` (..., I, J) has the inner products of the units' outgoing weights, the target's
    conjugated. The greatest score is the least squared distance, since turns keep lengths.
    """
    best = Fit(np.array(-np.inf), np.array(1 + 0j), np.array(False))
    for conjugate in (False, True) if symmetry.conjugates else (False,):
        source = rows.conj() if conjugate else rows
        overlap = target.conj() @ source.swapaxes(-1, -2)
        if symmetry.odd:  # outgoing weights take the inverse turn, which is its conjugate
            overlap = overlap + np.conj(outgoing)
        any_phase = symmetry.turns == ANY_PHASE
        for turn in [phase(overlap.conj())] if any_phase else ROOTS[: symmetry.turns]:
            score = (turn * overlap).real + (0 if symmetry.odd else np.real(outgoing))
            if symmetry.periodic:
                gap = target[..., :, None, -1] - turn * source[..., None, :, -1]
                score = score + (abs(gap) ** 2 - abs(gap - whole_periods(gap)) ** 2) / 2
            better = score > best.score
            best = Fit(
                np.where(better, score, best.score),
                np.where(better, turn, best.turn),
                np.where(better, conjugate, best.conjugate),
            )
    return best


def fit_in_order(symmetry: Symmetry, target: np.ndarray, rows: np.ndarray) -> Fit:
    """Turn each of `rows` toward the one of `target` that has its place."""
    return Fit(*(part[:, 0, 0] for part in fit(symmetry, target[:, None], rows[:, None])))


def compare(
    layer: Layer, first: np.ndarray, second: np.ndarray, columns: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move each unit `second[k]` onto `first[k]`: the gaps left, the factors, the conjugations.

    A gap is relative to the longer unit, with inputs weighted by `columns`. It leaves out what
    rounding explains, entry by entry, so a gap of 0 does not depend on the scale of any input.
    """
    target, rows = layer.rows[first] * columns, layer.rows[second] * columns
    target_size = np.hypot(norms(target), layer.thresholds[first])
    size = np.hypot(norms(rows), layer.thresholds[second])
    _, turn, conjugate = fit_in_order(layer.symmetry, target, rows)
    scalable = (layer.symmetry.degree > 0) & (target_size > 0)
    scale = np.where(scalable, target_size * reciprocal(size), 1)
    factors = scale * turn

    gap = target - factors[:, None] * np.where(conjugate[:, None], rows.conj(), rows)
    if layer.symmetry.periodic:
        gap[:, -1] -= whole_periods(gap[:, -1])
    bulk = (layer.bulk[first] + scale[:, None] * layer.bulk[second]) * columns
    one, other = layer.thresholds[first], scale * layer.thresholds[second]
    gap = np.column_stack([gap, one - other])
    bulk = np.column_stack([bulk, abs(one) + abs(other)])
    excess = norms(np.maximum(abs(gap) - layer.rounding * bulk, 0))
    return excess * reciprocal(np.maximum(target_size, scale * size)), factors, conjugate


def _candidates(layer: Layer, tolerance: float, columns: np.ndarray | float) -> np.ndarray:
    """Mark the pairs (i, j > i) that may lie within the tolerance."""
    rows = layer.rows * columns
    if layer.symmetry.degree:
        rows = rows * reciprocal(layer.sizes(columns))[:, None]
    squares = norms(rows) ** 2
    distances = squares[:, None] + squares - 2 * fit(layer.symmetry, rows, rows).score
    reach = 1.0 if layer.symmetry.degree else np.maximum(squares[:, None], squares)
    return np.triu(distances <= (tolerance + _MARGIN) ** 2 * reach, 1)


def merge_duplicates(
    layers: list[Layer], index: int, tolerance: float = 0.0, columns: np.ndarray | float = 1.0
) -> np.ndarray:
    """Merge the hidden units that are one up to symmetry. Returns each old unit's leader.

    Complete linkage joins the closest units first, and no chain of near units can join far ones.
    """
    layer = layers[index]
    units = np.arange(len(layer))
    near = _candidates(layer, tolerance, columns)
    if not near.any():
        return units
    gaps = np.full(near.shape, tolerance + 1)
    for unit in np.flatnonzero(near.any(axis=1)):
        others = units[near[unit]]
        gaps[unit, others] = compare(layer, np.full_like(others, unit), others, columns)[0]
    tree = scipy.cluster.hierarchy.linkage(gaps[np.triu_indices(len(layer), 1)], "complete")
    groups = scipy.cluster.hierarchy.fcluster(tree, tolerance, "distance")
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    leaders = firsts[inverse]

    _, factors, conjugate = compare(layer, leaders, units, columns)
    follows = leaders != units
    move(layers, index, np.where(follows, factors, 1), conjugate & follows)
    absorb(layers, index, leaders)
    return leaders
