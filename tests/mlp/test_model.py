import re
from pathlib import Path

import pytest
import torch

import cplx_kernels as ck
import cplx_mlp
from cplx_kernels._traits import ACTIVATIONS
from cplx_mlp import MLP


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_complex_model_is_the_reference_layer_by_layer(name):
    torch.manual_seed(0)
    model = MLP([5, 7, 6, 3], name, output="abs2", dtype=torch.complex128)
    x = expected = torch.randn(9, 5, dtype=torch.complex128)
    for layer in model.layers:
        expected = layer.activation(expected.to(x.dtype) @ layer.weight.T + layer.bias)
    assert [layer.activation.name for layer in model.layers] == [name, name, "abs2"]
    torch.testing.assert_close(model(x), expected)


@pytest.mark.parametrize(
    "activation",
    [
        *ACTIVATIONS,
        ck.nn.LeakyReLU(0.3),
        ck.nn.Softshrink(0.1),
        ck.nn.ModReLU(4, -0.2),
        ck.nn.PReLU(4, 0.1),
        ck.nn.Gabor(1.0, 0.5, learnable=True),
    ],
    ids=str,
)
def test_real_twin_applies_the_activation_on_the_real_axis(activation):
    torch.manual_seed(0)
    model = MLP([5, 4], output=activation, dtype=torch.float64)
    (layer,) = model.layers
    x = torch.randn(50, 5, dtype=torch.float64)
    just_above_the_axis = x @ layer.weight.T + layer.bias + 1e-30j
    y = model(x)
    assert y.dtype == torch.float64
    torch.testing.assert_close(y, layer.activation(just_above_the_axis).real)


def test_each_layer_owns_its_activation():
    given = ck.nn.ModReLU(4, bias=-0.25)
    model = MLP([3, 4, 4, 2], given, dtype=torch.complex128)
    first, second, last = (layer.activation for layer in model.layers)
    assert len({given.bias.data_ptr(), first.bias.data_ptr(), second.bias.data_ptr()}) == 3
    assert first.bias.tolist() == [-0.25] * 4
    assert (first.bias.dtype, given.bias.dtype) == (torch.float64, torch.float32)
    assert last is None
    assert model.sizes == [3, 4, 4, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sizes": [3]}, r"sizes is \[3\]"),
        ({"sizes": [3, 0, 2]}, "all positive"),
        ({"sizes": [3, 2], "activation": "rleu"}, "'rleu'.*relu"),
        ({"sizes": [3, 2], "dtype": torch.int32}, "int32.*complex64"),
        ({"sizes": [3, 4, 5, 2], "activation": ck.nn.ModReLU(4)}, "4 features.*5 units"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        MLP(**arguments)


def test_a_model_is_made_of_the_very_layers_given():
    layers = [ck.nn.Linear(3, 4, activation="tanh"), ck.nn.Linear(4, 2, bias=False)]
    state, x = torch.get_rng_state(), torch.ones(1, 3)
    model = MLP.from_layers(iter(layers))
    assert torch.equal(torch.get_rng_state(), state)
    assert (list(model.layers), model.sizes, model.encoding) == (layers, [3, 4, 2], None)
    assert torch.equal(model(x), layers[1](layers[0](x)))
    with pytest.raises(ValueError, match="layer 1 does not read as many values as layer 0"):
        MLP.from_layers(layers[::-1])
    with pytest.raises(ValueError, match="no layers"):
        MLP.from_layers([])
    with pytest.raises(TypeError, match=r"torch\.nn"):
        MLP.from_layers([layers[0], torch.nn.Linear(4, 2)])


def test_the_library_is_used_through_its_public_names_and_one_interface():
    sources = "".join(path.read_text() for path in Path(cplx_mlp.__file__).parent.rglob("*.py"))
    modules = set(re.findall(r"^\s*(?:from|import) (cplx_kernels\S*)", sources, re.MULTILINE))
    assert modules <= {"cplx_kernels", "cplx_kernels.nn", "cplx_kernels._traits"}
    assert set(re.findall(r"\bck\.(\w+)", sources)) <= set(ck.__all__)


def test_real_twin_says_how_to_feed_it_complex_data():
    with pytest.raises(TypeError, match="view_as_real"):
        MLP([2, 2], dtype=torch.float32)(torch.ones(1, 2, dtype=torch.complex64))
