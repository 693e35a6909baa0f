import copy

import pytest

from cplx_mlp import canonical
from tests.mlp.canonical.networks import (
    assert_same_function,
    assert_same_weights,
    encoded,
    every_activation,
    moved,
    network,
    put,
)


def mirrored(model, activation):
    """Conjugate every hidden value, or swap its parts where only that passes the activation."""
    model = copy.deepcopy(model)
    for layer in model.layers:
        put(layer, weight=layer.weight.conj_physical(), bias=layer.bias.conj_physical())
    *hidden, last = model.layers
    if activation in ("relu", "leaky_relu", "zrelu", "gelu", "silu", "split_sigmoid"):
        hidden[0].weight.data *= 1j
        last.weight.data /= 1j
        for layer in hidden:
            layer.bias.data *= 1j
    if activation == "gabor":
        for layer in hidden:
            put(layer, weight=-layer.weight, bias=-layer.bias)
    return model


@every_activation
@pytest.mark.parametrize("output", ["abs2", "real"])
def test_real_data_and_real_outputs_allow_a_mirror_image(activation, output):
    model = encoded(network(activation, output=output))
    image = moved(mirrored(model, activation))
    assert_same_function(image, model)
    assert canonical.equivalent(model, image)
    form = canonical.canonicalize(model)
    assert_same_weights(canonical.canonicalize(image), form)
    assert_same_weights(canonical.canonicalize(form), form, exactly=True)
    assert_same_weights(canonical.align(image, to=form), form)
    assert_same_function(canonical.merge([model, image]), model)


@pytest.mark.parametrize(("output", "complex_data"), [("abs2", True), (None, False)])
def test_complex_data_or_outputs_do_not(output, complex_data):
    model = encoded(network("relu", output=output), complex_data=complex_data)
    image = mirrored(model, "relu")
    assert not canonical.equivalent(model, image)
    assert_same_function(canonical.align(image, to=model), image)
