"""Reduced and canonical forms."""

import numpy as np

from cplx_kernels._traits import ANY_PHASE, Symmetry
from cplx_mlp.canonical._convert import read, write
from cplx_mlp.canonical._layers import Layer, fold, move, reciprocal, select
from cplx_mlp.canonical._matching import merge_duplicates
from cplx_mlp.canonical._mirror import with_mirror_image
from cplx_mlp.canonical._symmetry import ROOTS, phase
from cplx_mlp.model import MLP

# Any rule that picks one unit from an orbit jumps somewhere. These irrational numbers put the
# jumps away from weights that people write by hand: zeros, ties, 1 + i, a bias of i pi / 2.
_PIVOT_SHARE = (5**0.5 - 1) / 2
_TILT = 2**0.5 / 100


def _pivots(values: np.ndarray) -> np.ndarray:
    """The first entry of each row that is comparable to the largest, so never mere noise."""
    large = abs(values) >= _PIVOT_SHARE * abs(values).max(axis=-1, keepdims=True)
    return np.take_along_axis(values, large.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]


def standard_turns(symmetry: Symmetry, rows: np.ndarray) -> np.ndarray:
    """The turn that takes each row's pivot weight nearest to the positive real axis."""
    pivots = _pivots(rows[..., :-1]) if rows.shape[-1] > 1 else 0
    pivots = np.where(pivots == 0, rows[..., -1], pivots)
    if symmetry.turns == ANY_PHASE:
        return phase(pivots.conj())
    roots = ROOTS[: symmetry.turns]
    return roots[(pivots[..., None] * np.exp(-1j * _TILT) * roots).real.argmax(axis=-1)]


def sort_keys(rows: np.ndarray) -> np.ndarray:
    """Project rows on a fixed direction. Unlike the first weight, this ties only by chance."""
    return (rows * np.exp(1j * np.arange(1, rows.shape[-1] + 1) ** 2)).real.sum(axis=-1)


def reduce_layers(layers: list[Layer]) -> None:
    """Repeat until nothing goes: duplicates can cancel, which leaves dead and constant units."""
    hidden = range(len(layers) - 1)
    units = None
    while units != (units := sum(map(len, layers))):
        for index in reversed(hidden):
            select(layers, index, np.flatnonzero(layers[index + 1].weights.any(axis=0)))
        for index in hidden:
            fold(layers, index, np.count_nonzero(layers[index].weights, axis=1) == 0)
            merge_duplicates(layers, index)


def _standardize(layers: list[Layer], index: int) -> None:
    """Pick one member of each unit's orbit. The layers before must have had their turn."""
    layer, symmetry = layers[index], layers[index].symmetry
    factors = standard_turns(symmetry, layer.rows)
    if symmetry.degree:
        factors = factors * reciprocal(layer.pooled(layer.sizes()))
    # A move as small as rounding is skipped, so that a canonical form keeps its very bits.
    move(layers, index, np.where(abs(factors - 1) <= layer.rounding / 4, 1, factors))
    if symmetry.conjugates:
        move(layers, index, np.ones(len(layer)), _pivots(layer.rows.imag) < 0)
    layer.settle_bias(around=1j * _TILT)


def _arrange(layers: list[Layer]) -> float:
    """Standardize and sort every layer. Returns a key that tells the result from other forms."""
    for index, layer in enumerate(layers[:-1]):
        _standardize(layers, index)
        # Sort what will be stored, so that rounding cannot upset the order.
        stored = np.column_stack([layer.rows, layer.thresholds]).astype(layer.storage)
        select(layers, index, np.lexsort([*stored.real.T, *stored.imag.T, sort_keys(stored)]))
    _standardize(layers, len(layers) - 1)
    return sum(sort_keys(layer.rows).sum() for layer in layers)


def reduce(model: MLP) -> MLP:
    """Return the same function without dead, constant and duplicate hidden units.

    Dead and constant mean that all outgoing, or all incoming, weights are exactly zero. Duplicates
    agree to within rounding after a symmetry. The units that stay keep their order and scale.

    Args:
        model: it is not changed.

    Examples:
        >>> model = cplx_mlp.MLP([3, 4, 2], "tanh")
        >>> model.layers[1].weight.data[:, 0] = 0  # nothing reads the first hidden unit
        >>> reduce(model).sizes
        [3, 3, 2]
    """
    layers = read(model)
    reduce_layers(layers)
    return write(layers, like=model)


def canonicalize(model: MLP) -> MLP:
    """Return the reduced model with each unit's sign, phase and scale fixed, and the units sorted.

    Models that differ by a symmetry give the same weights up to rounding, unless they lie on one of
    the jumps that any such rule has. To compare models, use `equivalent`, which has none.

    Args:
        model: it is not changed.

    Examples:
        >>> model, x = cplx_mlp.MLP([3, 4, 2], "relu"), torch.randn(5, 3)
        >>> torch.allclose(canonicalize(model)(x), model(x), atol=1e-5)
        True
    """
    layers = read(model)
    reduce_layers(layers)
    forms = with_mirror_image(layers, model)
    keys = [_arrange(form) for form in forms]
    return write(forms[np.argmax(keys)], like=model)
