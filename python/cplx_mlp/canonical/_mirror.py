"""The one symmetry that belongs to a whole network, and to none of its units.

A complex network that takes real data to real outputs has a mirror image with the same function.
"""

import copy

import numpy as np

from cplx_kernels._traits import ACTIVATIONS, unpack
from cplx_mlp.canonical._convert import is_real, takes_real_data
from cplx_mlp.canonical._layers import Layer
from cplx_mlp.model import MLP

#: Points in every quadrant and of many sizes, on no axis or diagonal.
_PROBES = np.geomspace(1e-3, 3, 24) * np.exp(1j * np.arange(1, 25))


def _reflection(layer: Layer) -> tuple[complex, complex] | None:
    """(m, n) such that f(m conj z) = n conj f(z), found by trial. With i, the parts swap."""
    thresholds = np.zeros(len(_PROBES))
    image = layer.activate(_PROBES, thresholds).conj()
    for m, n in ((1, 1), (1j, 1j), (-1, 1)):
        if np.allclose(layer.activate(m * _PROBES.conj(), thresholds), n * image, 1e-10, 0):
            return m, n
    return None


def with_mirror_image(layers: list[Layer], model: MLP) -> list[list[Layer]]:
    """The model's layers, and their mirror image unless there is none or the units cover it."""
    names = [unpack(linear.activation)[0] for linear in model._linears]
    first, last = (ACTIVATIONS[names[end]].real_valued for end in (0, -1))
    if is_real(model) or not takes_real_data(model) or first or not last:
        return [layers]
    image = copy.deepcopy(layers)
    incoming: complex = 1
    for layer in image:
        if (reflection := _reflection(layer)) is None:
            return [layers]
        turn, outgoing = reflection
        layer.rows = turn * layer.rows.conj()
        layer.weights[:] /= incoming
        incoming = outgoing
    return [layers, image]
