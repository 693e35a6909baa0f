"""Whether two networks are the same.

They are set side by side as one network, whose duplicate units are then merged, layer by layer.
Both sets of outputs end up reading the same units, and can be compared directly. Nothing is sorted
and no weight is singled out, so ties and small weights do no harm.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from cplx_kernels._traits import unpack
from cplx_mlp.canonical._convert import is_real, read
from cplx_mlp.canonical._forms import reduce_layers
from cplx_mlp.canonical._frames import check_pair, head_conflict, input_map, label_conflict, reframe
from cplx_mlp.canonical._layers import Layer, fold, move, norms, reciprocal
from cplx_mlp.canonical._matching import compare, merge_duplicates
from cplx_mlp.canonical._mirror import with_mirror_image
from cplx_mlp.canonical._symmetry import UNIQUE, is_linear
from cplx_mlp.model import MLP


@dataclass(frozen=True)
class Equivalence:
    """The answer of `equivalent`: truthy when the networks are the same."""

    same: bool
    #: False for a "no" that only means that no known symmetry relates the two.
    conclusive: bool
    reason: str

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        return f"{'equivalent' if self.same else 'not equivalent'}: {self.reason}"


def _side_by_side(first: list[Layer], second: list[Layer]) -> list[Layer]:
    def join(a: np.ndarray, b: np.ndarray, shared_input: bool) -> np.ndarray:
        if shared_input:
            return np.vstack([a, b])
        weights = scipy.linalg.block_diag(a[:, :-1], b[:, :-1])
        return np.column_stack([weights, np.append(a[:, -1], b[:, -1])])

    return [
        replace(
            a,
            rows=join(a.rows, b.rows, index == 0),
            bulk=join(a.bulk, b.bulk, index == 0),
            thresholds=np.append(a.thresholds, b.thresholds),
            storage=max(a, b, key=lambda layer: layer.rounding).storage,
        )
        for index, (a, b) in enumerate(zip(first, second, strict=True))
    ]


def _share_units(
    layers: list[Layer], index: int, split: int, columns: np.ndarray, rtol: float
) -> tuple[np.ndarray, int]:
    """Merge one hidden layer, whose units before `split` are the first model's.

    `columns` tells how large each of the layer's inputs gets. Returns the same for the next layer,
    and the number of units that only one model has.
    """
    layer, symmetry = layers[index], layers[index].symmetry
    layer.settle_bias()
    if symmetry.degree:
        move(layers, index, reciprocal(layer.sizes(columns)))
    leaders = merge_duplicates(layers, index, rtol, columns)
    lone = np.isin(np.unique(leaders), np.setxor1d(leaders[:split], leaders[split:]))

    at_zero = abs(layer.activate(np.zeros(len(layer), complex), layer.thresholds))
    sizes = layer.sizes(columns)
    outputs = np.maximum(at_zero, np.minimum(sizes, 1) if symmetry.bounded else sizes)
    constant = norms(layer.weights * columns[:-1]) <= rtol * outputs
    fold(layers, index, constant)
    return np.append(outputs[~constant], 1), int(lone[~constant].sum())


def _difference(first: list[Layer], second: list[Layer], rtol: float) -> tuple[float, str]:
    """The largest gap between outputs that read shared units, and where the models first part."""
    layers = _side_by_side(first, second)
    columns, findings = np.ones(layers[0].rows.shape[1]), []
    for index, layer in enumerate(first[:-1]):
        columns, lone = _share_units(layers, index, len(layer), columns, rtol)
        if lone:
            units = f"{len(layer)} + {len(second[index])} units"
            findings.append(f"hidden layer {index + 1} has no match for {lone} of its {units}")
    outputs = np.arange(len(first[-1]))
    layers[-1].settle_bias()
    gap = compare(layers[-1], outputs, outputs + len(outputs), columns)[0].max()
    findings.append(f"the output weights differ by {gap:.2g} of their length")
    return gap, findings[0]


def _proof(model: MLP) -> str | None:
    """Why different reduced weights mean different functions, where that is known."""
    *hidden, output = [unpack(linear.activation)[:2] for linear in model._linears]
    if not is_linear(*output):
        return None
    if not hidden:
        return "The functions differ, since both are affine"
    if is_real(model) and len(hidden) == 1 and hidden[0][0] in UNIQUE:
        return (
            "The functions differ, by the uniqueness theorem for real networks with one layer of "
            f"{hidden[0][0]} units and a linear output"
        )
    return None


def equivalent(a: MLP, b: MLP, *, rtol: float = 1e-5) -> Equivalence:
    """Tell whether symmetries turn one model into the other, once both are reduced.

    Args:
        a, b: the models. Their widths, biases, precisions, input scalings and order of labels may
            differ.
        rtol: each unit's weights and bias may be off by this share of their length. A weight counts
            by the size of what it multiplies, and the inputs are taken to be near 1 after their
            saved scaling.

    Returns:
        An answer that is truthy if the models are the same, with a `.reason`. Its `.conclusive` is
        False for a "no" that only means that no known symmetry relates the two.

    Examples:
        >>> model = cplx_mlp.MLP([3, 4, 2], "tanh")
        >>> moved = cplx_mlp.canonical.canonicalize(model)  # the same function, with other weights
        >>> bool(equivalent(model, moved))
        True
    """
    if not 0 <= rtol < 1:
        raise ValueError(f"rtol is {rtol}; a number from 0 up to, but not including, 1 is needed")
    check_pair(a, b, ("the first model", "the second model"), same_shape=False)
    unknown_data = a.encoding is None or b.encoding is None
    first, second = (read(model, complex_input=unknown_data, add_biases=True) for model in (a, b))
    if conflict := label_conflict(a, b) or head_conflict(a, b):
        return Equivalence(False, True, conflict)
    if a.encoding is None:  # compare where the inputs are known to be near 1
        reframe(first, a, b)
    else:
        reframe(second, b, a)
    reduce_layers(first)
    reduce_layers(second)

    images = [second] if unknown_data else with_mirror_image(second, b)
    gap, finding = min(_difference(first, image, rtol) for image in images)
    if gap <= rtol:
        return Equivalence(True, True, f"the units match, up to symmetry, to within rtol={rtol:g}")

    gain, offset = input_map(b, a)
    scaled = ", with the different input scalings allowed for" * bool(any(gain - 1) or any(offset))
    proof = _proof(a)
    verdict = proof or "No known symmetry relates the two, but their functions may still agree"
    return Equivalence(False, bool(proof), f"{finding} (rtol={rtol:g}{scaled}). {verdict}.")
