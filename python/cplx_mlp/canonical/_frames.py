"""Whether two models can be compared, and how to make them read and answer in the same terms."""

from collections.abc import Callable

import numpy as np

from cplx_kernels._traits import unpack
from cplx_mlp.canonical._convert import array, check, is_real, takes_real_data
from cplx_mlp.canonical._layers import Layer
from cplx_mlp.encoding import Encoding, Scaling, kind, same_samples
from cplx_mlp.model import MLP


def _activations(model: MLP) -> list[str]:
    unpacked = [unpack(linear.activation) for linear in model._linears]
    return [f"{name}{list(constants) or ''}" for name, constants, _ in unpacked]


def _parameters(model: MLP) -> list[str]:
    return [
        " + ".join(
            ["weight"]
            + ["bias"] * (linear.bias is not None)
            + [f"{p.numel()} modrelu bias" for p in unpack(linear.activation)[2:] if p is not None]
        )
        for linear in model._linears
    ]


_Trait = Callable[[MLP], object]
_FUNCTION: dict[str, _Trait] = {
    "kind of weights": lambda model: kind(not is_real(model)),
    "number of inputs": lambda model: model.sizes[0],
    "number of outputs": lambda model: model.sizes[-1],
    "number of layers": lambda model: len(model.layers),
    "activations": _activations,
}
_SHAPE: dict[str, _Trait] = {"sizes": lambda model: model.sizes, "parameters": _parameters}
_DATA: dict[str, _Trait] = {"kind of data": lambda model: kind(not takes_real_data(model))}


def check_pair(first: MLP, second: MLP, roles: tuple[str, str], *, same_shape: bool) -> None:
    """Refuse architectures that no symmetry connects. Widths and biases count with `same_shape`."""
    check(first, roles[0])
    check(second, roles[1])
    encoded = first.encoding is not None and second.encoding is not None
    for name, trait in (
        _FUNCTION | (_SHAPE if same_shape else {}) | (_DATA if encoded else {})
    ).items():
        if trait(first) != trait(second):
            raise ValueError(
                f"the architectures do not match in their {name}: {roles[0]} has {trait(first)}, "
                f"and {roles[1]} has {trait(second)}"
            )
    if first.encoding and second.encoding:
        a, b = first.encoding.sample_shape, second.encoding.sample_shape
        if not same_samples(a, b):
            raise ValueError(f"{roles[0]} reads samples of shape {a}, and {roles[1]} of shape {b}")
        ours, theirs = first.encoding.layout.columns or (), second.encoding.layout.columns or ()
        if ours != theirs and set(ours) == set(theirs):
            raise ValueError(f"{roles[0]} and {roles[1]} read their columns in different orders")


def label_conflict(first: MLP, second: MLP) -> str | None:
    """Why the outputs cannot be paired by name. Outputs that have no names pair by position."""
    if first.encoding is None or second.encoding is None:
        return None
    ours, theirs = first.encoding.labels, second.encoding.labels
    if first.encoding.targets or second.encoding.targets:
        a, b = (_targets(model.encoding) for model in (first, second))
        return None if a == b else f"the models predict different things: {a} and {b}"
    if ours == theirs or (set(ours) == set(theirs) and len(set(ours)) == len(ours)):
        return None
    lone = [label for label in (*ours, *theirs) if (label in ours) != (label in theirs)]
    detail = f"only one has {lone[0]!r}" if lone else "a name is repeated, and the order differs"
    return f"the models have different labels: {detail}"


def _targets(encoding: Encoding | None) -> str:
    if encoding is None or encoding.targets is None:
        return "classes"
    return f"{kind(encoding.targets.shift.is_complex())} {list(encoding.labels)}"


def head_conflict(first: MLP, second: MLP) -> str | None:
    if first.encoding is None or second.encoding is None:
        return None
    if first.encoding.head == second.encoding.head:
        return None
    return f"the models have different heads: {first.encoding.head!r} and {second.encoding.head!r}"


def _scaling(scaling: Scaling | None, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The shift and scale of each of a model's `width` inputs or outputs."""
    if scaling is None:
        return np.zeros(width), np.ones(width)
    shift, scale = array(scaling.shift), array(scaling.scale).real
    if width > len(shift):  # a real model has (re, im) pairs
        return shift.view(np.float64), scale.repeat(2)
    return shift, scale


def _map(source: Scaling | None, target: Scaling | None, width: int) -> tuple[np.ndarray, ...]:
    (shift, scale), (new_shift, new_scale) = _scaling(source, width), _scaling(target, width)
    return new_scale / scale, (new_shift - shift) / scale


def input_map(source: MLP, target: MLP) -> tuple[np.ndarray, ...]:
    """(gain, offset): where the target reads y, the source reads gain * y + offset."""
    return _map(source.encoding, target.encoding, source.sizes[0])


def reframe(layers: list[Layer], source: MLP, target: MLP) -> None:
    """Make layers that had the source's scalings and order of labels take the target's."""
    gain, offset = input_map(source, target)
    first = layers[0]
    first.bias[:] += first.weights @ offset
    first.bulk[:, -1] += first.bulk[:, :-1] @ abs(offset)
    first.weights[:] *= gain
    first.bulk[:, :-1] *= abs(gain)
    old, new = (model.encoding.targets if model.encoding else None for model in (source, target))
    gain, offset = _map(new, old, source.sizes[-1])  # A regression's last layer is linear.
    last = layers[-1]
    last.rows *= gain[:, None]
    last.bulk *= abs(gain)[:, None]
    last.bias[:] += offset
    last.bulk[:, -1] += abs(offset)
    if source.encoding and target.encoding and source.encoding.labels != target.encoding.labels:
        places = {label: place for place, label in enumerate(source.encoding.labels)}
        layers[-1].take(np.array([places[label] for label in target.encoding.labels]))
