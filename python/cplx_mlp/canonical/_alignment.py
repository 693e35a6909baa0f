"""Moving one network toward another by symmetries, and averaging."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import scipy

from cplx_mlp.canonical._convert import read, write
from cplx_mlp.canonical._frames import check_pair, head_conflict, input_map, label_conflict, reframe
from cplx_mlp.canonical._layers import Layer, move, norms, reciprocal, select
from cplx_mlp.canonical._matching import fit, fit_in_order
from cplx_mlp.canonical._mirror import with_mirror_image
from cplx_mlp.model import MLP

_BALANCING_SWEEPS = 8
_MAX_MATCHING_SWEEPS = 50
#: Matching stops when a sweep takes less than this share off the squared distance.
_LEAST_PROGRESS = 1e-4
_MERGING_ROUNDS = 2
#: The weight of what tells duplicate units apart: above rounding, and below any real difference.
_TIE_BREAK = 1e-6


def _balance(layers: list[Layer]) -> dict[int, np.ndarray]:
    """Scale units toward the least sum of squared weights, and return each layer's scales.

    Units then count in the matching by how much they do. The first sweep gives every unit length
    1, so the outcome does not depend on the scales that they came with.
    """
    scales = {i: np.ones(len(layer)) for i, layer in enumerate(layers) if layer.symmetry.degree}
    for sweep in range(_BALANCING_SWEEPS):
        for index in scales:
            layer, degree = layers[index], layers[index].symmetry.degree
            sizes = layer.pooled(layer.sizes())
            factors = reciprocal(sizes)
            if sweep:
                outgoing = layer.pooled(norms(layers[index + 1].weights.T))
                best = (degree**0.5 * outgoing * factors) ** (1 / (1 + degree))
                factors = np.where((sizes > 0) & (outgoing > 0), best, 1)
            move(layers, index, factors)
            scales[index] *= factors
    return scales


def _match_hidden(layers: list[Layer], target: list[Layer], index: int, outgoing: bool) -> None:
    """The best order and turns of one layer, with all the others held still."""
    layer, goal = layers[index], target[index]
    overlaps = target[index + 1].weights.T.conj() @ layers[index + 1].weights if outgoing else 0.0
    score, turn, conjugate = fit(layer.symmetry, goal.rows, layer.rows, overlaps)
    score += np.outer(goal.thresholds, layer.thresholds)
    if not outgoing:  # No order or turn of the next layer changes a unit's sorted outgoing moduli.
        ours, theirs = (np.sort(abs(each[index + 1].weights), axis=0) for each in (layers, target))
        score += _TIE_BREAK * theirs.T @ ours
    pairs = scipy.optimize.linear_sum_assignment(score, maximize=True)
    select(layers, index, pairs[1])
    move(layers, index, turn[pairs], conjugate[pairs])
    layer.settle_bias(around=goal.bias)


def _match_outputs(layers: list[Layer], target: list[Layer]) -> None:
    layer, goal = layers[-1], target[-1]
    _, turn, conjugate = fit_in_order(layer.symmetry, goal.rows, layer.rows)
    move(layers, len(layers) - 1, turn, conjugate)
    layer.settle_bias(around=goal.bias)


def _distance(layers: list[Layer], target: list[Layer]) -> float:
    gaps = (a.rows - b.rows for a, b in zip(layers, target, strict=True))
    return sum(np.vdot(gap, gap).real for gap in gaps)


def _descend(layers: list[Layer], target: list[Layer], *, in_order: bool) -> float:
    """While the later layers are in no order, only incoming weights can tell anything."""
    distance = np.inf
    for sweep in range(_MAX_MATCHING_SWEEPS):
        for index in range(len(layers) - 1):
            _match_hidden(layers, target, index, outgoing=in_order or sweep > 0)
        _match_outputs(layers, target)
        before, distance = distance, _distance(layers, target)
        if distance >= (1 - _LEAST_PROGRESS) * before:
            break
    return distance


def _align_layers(layers: list[Layer], target: list[Layer]) -> float:
    """Coordinate descent on the squared distance between balanced weights, which it returns."""
    target = copy.deepcopy(target)
    for layer, goal in zip(layers, target, strict=True):
        layer.tied = goal.tied = layer.tied or goal.tied
    _balance(layers)
    scales = _balance(target)
    as_given = copy.deepcopy(layers)
    distance = _descend(layers, target, in_order=False)
    if _distance(as_given, target) < distance:  # The search must never end farther than it began.
        layers[:] = as_given
        distance = _descend(layers, target, in_order=True)
    for index, factors in scales.items():
        move(layers, index, 1 / factors)
    return distance


def _nearest(layers: list[Layer], model: MLP, target: list[Layer]) -> list[Layer]:
    images = with_mirror_image(layers, model)
    distances = [_align_layers(image, target) for image in images]
    return images[np.argmin(distances)]


def _mean(networks: list[list[Layer]]) -> list[Layer]:
    return [
        replace(
            layers[0],
            rows=np.mean([layer.rows for layer in layers], axis=0),
            thresholds=np.mean([layer.thresholds for layer in layers], axis=0),
        )
        for layers in zip(*networks, strict=True)
    ]


def align(model: MLP, to: MLP) -> MLP:
    """Return `model` moved by its symmetries toward `to`, which has the same architecture.

    The result has the function, input scaling and labels of `model`. The search is local: it
    finds a moved copy of `to`, but otherwise need not find the nearest arrangement.

    Args:
        model: the model to move. It is not changed.
        to: the model to move it toward.

    Examples:
        >>> model = cplx_mlp.MLP([3, 4, 2], "tanh")
        >>> moved = cplx_mlp.canonical.canonicalize(model)  # the same function, with other weights
        >>> back = align(moved, to=model)
        >>> torch.allclose(back.layers[0].weight, model.layers[0].weight, atol=1e-5)
        True
    """
    check_pair(model, to, ("the model", "the target"), same_shape=True)
    layers, target = read(model), read(to)
    if conflict := label_conflict(model, to):
        raise ValueError(conflict)
    reframe(target, to, model)
    return write(_nearest(layers, model, target), like=model)


def _check_mergeable(first: MLP, model: MLP, number: int) -> None:
    check_pair(first, model, ("model 1", f"model {number}"), same_shape=True)
    conflict = label_conflict(first, model) or head_conflict(first, model)
    if (first.encoding is None) != (model.encoding is None):
        conflict = "only one has a saved input scaling and labels"
    elif first._linears[0].bias is None and input_map(model, first)[1].any():
        conflict = "they shift their inputs differently, and have no bias that could make up for it"
    if conflict:
        raise ValueError(f"models 1 and {number} cannot be merged: {conflict}")


def merge(models: Iterable[MLP]) -> MLP:
    """Align models of one architecture, and return the mean of their weights.

    The result has the first model's input scaling, order of labels, precision and device.

    Args:
        models: one or more. They are not changed.

    Examples:
        >>> model = cplx_mlp.MLP([3, 4, 2], "tanh")
        >>> moved = cplx_mlp.canonical.canonicalize(model)  # the same function, with other weights
        >>> bool(cplx_mlp.canonical.equivalent(merge([model, moved]), model))
        True
    """
    models = list(models)
    if not models:
        raise ValueError("there are no models to merge")
    first = models[0]
    for number, model in enumerate(models[1:], 2):
        _check_mergeable(first, model, number)
    networks = [read(first)]
    for model in models[1:]:
        layers = read(model)
        reframe(layers, model, first)
        networks.append(_nearest(layers, model, networks[0]))
    # The first model is no better a guide than the others, so each then moves toward the rest.
    for _ in range(_MERGING_ROUNDS if len(models) > 2 else 0):
        for place, layers in enumerate(networks):
            _align_layers(layers, _mean(networks[:place] + networks[place + 1 :]))
    return write(_mean(networks), like=first)
