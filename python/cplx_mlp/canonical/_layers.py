"""Networks as lists of complex128 arrays, and the edits that keep their function.

Real models are held in the same arrays: their symmetries never leave the real axis.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cplx_kernels._traits import Symmetry
from cplx_mlp.canonical._symmetry import phase, whole_periods


def norms(rows: np.ndarray) -> np.ndarray:
    """The length of each row, without squaring anything out of range."""
    return np.hypot.reduce(abs(rows), axis=-1, initial=0.0)


@dataclass
class Layer:
    """One layer's units. Hidden layers may have none."""

    #: (units, inputs + 1): each unit's weights, then its bias.
    rows: np.ndarray
    #: The sum of the moduli of all that was added up to give each entry of `rows`. An entry is
    #: known to within `rounding` times this, however much of it has cancelled.
    bulk: np.ndarray
    #: The complex type with the precision of the model's weights.
    storage: type[np.complexfloating]
    #: modReLU's own bias for each unit; zero with every other activation.
    thresholds: np.ndarray
    #: (pre-activations, thresholds) -> outputs
    activate: Callable[[np.ndarray, np.ndarray], np.ndarray]
    symmetry: Symmetry
    biased: bool
    #: The units share one threshold, so they can only be scaled together.
    tied: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rounding(self) -> float:
        """A few roundings of the stored weights, or of the long sums that are taken here."""
        return max(8 * float(np.finfo(self.storage).eps), 2e-14)

    @property
    def weights(self) -> np.ndarray:
        return self.rows[:, :-1]

    @property
    def bias(self) -> np.ndarray:
        return self.rows[:, -1]

    def sizes(self, columns: np.ndarray | float = 1.0) -> np.ndarray:
        """The length of all that a scale multiplies in each unit, with weighted `columns`."""
        return np.hypot(norms(self.rows * columns), self.thresholds)

    def pooled(self, sizes: np.ndarray) -> np.ndarray:
        """`sizes`, or for each unit their root mean square where units scale together."""
        if not self.tied or not len(self):
            return sizes
        return np.full_like(sizes, norms(sizes) / np.sqrt(len(self)))

    def settle_bias(self, around: np.ndarray | complex = 0) -> None:
        """Fix the part of each bias that the activation cannot see.

        Periodic biases move by whole periods, as near to `around` as they can get.
        """
        if self.symmetry.drops_imaginary:
            self.bias.imag = 0
        if self.symmetry.periodic:
            self.bias[:] -= whole_periods(self.bias - around)

    def take(self, units: np.ndarray) -> None:
        self.rows, self.bulk = self.rows[units], self.bulk[units]
        self.thresholds = self.thresholds[units]


def reciprocal(sizes: np.ndarray) -> np.ndarray:
    """The scales that bring `sizes` to 1. Zeros are left as they are."""
    return 1 / np.where(sizes > 0, sizes, 1)


def move(
    layers: list[Layer], index: int, factors: np.ndarray, conjugate: np.ndarray | bool = False
) -> None:
    """Conjugate the marked units, multiply each by its factor, and make up for it downstream."""
    layer, symmetry = layers[index], layers[index].symmetry
    flip = np.reshape(conjugate, (-1, 1))
    layer.rows = np.where(flip, layer.rows.conj(), layer.rows) * factors[:, None]
    layer.bulk = layer.bulk * abs(factors)[:, None]
    layer.thresholds = layer.thresholds * abs(factors)
    if index + 1 < len(layers):
        gains = abs(factors) ** symmetry.degree * (phase(factors) if symmetry.odd else 1)
        after = layers[index + 1]
        if symmetry.centre:
            after.bias[:] += after.weights @ (symmetry.centre * (1 - 1 / gains))
        after.weights[:] /= gains
        after.bulk[:, :-1] /= abs(gains)


def select(layers: list[Layer], index: int, units: np.ndarray) -> None:
    """Keep these hidden units, given as indices, in this order."""
    after = layers[index + 1]
    columns = np.append(units, len(layers[index]))
    layers[index].take(units)
    after.rows, after.bulk = after.rows[:, columns], after.bulk[:, columns]


def absorb(layers: list[Layer], index: int, leaders: np.ndarray) -> None:
    """Let unit `leaders[j]` do the work of unit j, which must have the same output."""
    after = layers[index + 1]
    stays = leaders == np.arange(len(leaders))
    for unit in np.flatnonzero(~stays):
        after.rows[:, leaders[unit]] += after.rows[:, unit]
        after.bulk[:, leaders[unit]] += after.bulk[:, unit]
    after.weights[abs(after.weights) <= after.rounding * after.bulk[:, :-1]] = 0
    select(layers, index, np.flatnonzero(stays))


def fold(layers: list[Layer], index: int, constant: np.ndarray) -> None:
    """Move the output of the units marked as constant into the next bias.

    Where there is no such bias, a unit stays unless its output is zero.
    """
    layer, after = layers[index], layers[index + 1]
    values = np.where(constant, layer.activate(layer.bias, layer.thresholds), 0)
    if after.biased:
        after.bias[:] += after.weights @ values
        after.bulk[:, -1] += after.bulk[:, :-1] @ abs(values)
    else:
        constant = constant & (values == 0)
    select(layers, index, np.flatnonzero(~constant))
