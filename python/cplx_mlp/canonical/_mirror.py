"""The one symmetry that belongs to a whole network, and to none of its units.

A complex network that takes real data to real outputs has a mirror image with the same function.
"""

import copy

from cplx_kernels.activations import ACTIVATIONS, unpack
from cplx_mlp.canonical._convert import is_real, takes_real_data
from cplx_mlp.canonical._layers import Layer
from cplx_mlp.model import MLP

#: (m, n) such that f(m conj z) = n conj f(z), where that is not (1, 1). With i, the parts swap.
_REFLECTIONS: dict[str, tuple[complex, complex]] = {
    "relu": (1j, 1j),
    "leaky_relu": (1j, 1j),
    "zrelu": (1j, 1j),
    "gelu": (1j, 1j),
    "split_sigmoid": (1j, 1j),
    "gabor": (-1, 1),
}


def with_mirror_image(layers: list[Layer], model: MLP) -> list[list[Layer]]:
    """The model's layers, and their mirror image unless there is none or the units cover it."""
    names = [unpack(linear.activation)[0] for linear in model._linears]
    first, last = (ACTIVATIONS[names[end]].real_valued for end in (0, -1))
    if is_real(model) or not takes_real_data(model) or first or not last:
        return [layers]
    image = copy.deepcopy(layers)
    incoming: complex = 1
    for layer, name in zip(image, names, strict=True):
        turn, outgoing = _REFLECTIONS.get(name, (1, 1))
        layer.rows = turn * layer.rows.conj()
        layer.weights[:] /= incoming
        incoming = outgoing
    return [layers, image]
