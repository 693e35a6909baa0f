import copy
import math

import pytest
import torch

import cplx_kernels as ck
from cplx_mlp import MLP, canonical
from tests.mlp.canonical.networks import (
    RADIAL,
    assert_same_function,
    assert_same_weights,
    double_dtypes,
    encoded,
    every_activation,
    every_dtype,
    moved,
    network,
    padded,
    put,
)

FORMS = [canonical.reduce, canonical.canonicalize]


@every_activation
@every_dtype
@pytest.mark.parametrize("bias", [True, False])
def test_moved_and_padded_networks_have_one_form(activation, dtype, bias):
    model = network(activation, dtype, bias=bias)
    disguised = moved(padded(model))
    assert_same_function(disguised, model)

    reduced = canonical.reduce(disguised)
    assert reduced.sizes == model.sizes
    assert_same_function(reduced, model)

    form = canonical.canonicalize(model)
    assert_same_function(form, model)
    assert_same_weights(canonical.canonicalize(disguised), form)
    assert_same_weights(canonical.canonicalize(form), form, exactly=True)


@every_activation
def test_a_reduced_network_is_left_as_it_is(activation):
    model = network(activation, torch.complex64)
    assert_same_weights(canonical.reduce(model), model, exactly=True)


@double_dtypes
@pytest.mark.parametrize("output", [*RADIAL, "real", "tanh", "relu", "split_sigmoid", "modrelu"])
@pytest.mark.parametrize("activation", ["relu", "abs"])
@pytest.mark.parametrize("sizes", [(3, 2), (3, 4, 3, 3, 2)], ids=["shallow", "deep"])
def test_output_symmetries(dtype, output, activation, sizes):
    model = network(activation, dtype, sizes, output=output)
    form = canonical.canonicalize(model)
    assert_same_function(form, model)
    assert_same_weights(canonical.canonicalize(moved(padded(model))), form)


@every_activation
@double_dtypes
def test_weights_written_by_hand(activation, dtype):
    """Zero biases, zero leading weights, equal moduli, and phases on the axes and diagonals."""
    model = network(activation, dtype, (3, 4, 2))
    rows = [[0, 1, -1], [0, 1, 1], [1, -1, 1], [1, -1, 0]]
    weight = torch.tensor(rows, dtype=dtype) / 2
    if dtype.is_complex:
        weight *= torch.tensor([[1], [1j], [1 + 1j], [-1 + 1j]])
    put(model.layers[0], weight=weight, bias=torch.zeros(4, dtype=dtype))
    if dtype.is_complex:
        model.layers[0].bias.data[0] = 0.5j * math.pi
    form = canonical.canonicalize(model)
    for seed in range(3):
        assert_same_weights(canonical.canonicalize(moved(model, seed)), form)


@pytest.mark.parametrize("activation", RADIAL)
def test_first_layer_is_conjugated_only_for_real_data(activation):
    model = network(activation)
    mirrored = copy.deepcopy(model)
    first = mirrored.layers[0]
    put(first, weight=first.weight.conj_physical(), bias=first.bias.conj_physical())
    assert not canonical.equivalent(model, mirrored)
    assert_same_function(canonical.canonicalize(mirrored), mirrored)
    forms = [canonical.canonicalize(encoded(each)) for each in (model, mirrored)]
    assert_same_weights(*forms)
    assert_same_function(forms[1], model)


@pytest.mark.parametrize("activation", ["relu", "gaussian", "split_sigmoid", "modrelu-each"])
@double_dtypes
@pytest.mark.parametrize("emptied", [0, 1, 2])
def test_a_constant_network_keeps_one_unit_of_zeros_a_layer(activation, dtype, emptied):
    model = network(activation, dtype)
    model.layers[emptied].weight.data.zero_()
    form = canonical.canonicalize(model)
    assert form.sizes == [3, 1, 1, 2]
    assert not any(layer.weight.any() for layer in form.layers)
    assert_same_function(form, model)
    assert_same_weights(canonical.canonicalize(form), form, exactly=True)
    assert canonical.equivalent(form, model)


@pytest.mark.parametrize(("activation", "width"), [("gaussian", 4), ("tanh", 3)])
def test_without_biases_one_constant_unit_stays_unless_it_is_zero(activation, width):
    model = network(activation, sizes=(3, 5, 2), bias=False)
    model.layers[0].weight.data[:2] = 0
    reduced = canonical.reduce(model)
    assert reduced.sizes == [3, width, 2]
    assert reduced.layers[1].bias is None
    assert_same_function(reduced, model)


def test_units_are_the_same_only_if_bias_and_threshold_agree_too():
    model = network("modrelu-each", sizes=(2, 4, 1))
    first = model.layers[0]
    first.weight.data[:] = first.weight.data[0].clone()
    put(first, bias=first.bias[[0, 1, 0, 0]])
    put(first.activation, bias=first.activation.bias[[0, 0, 1, 0]])
    reduced = canonical.reduce(model)
    assert reduced.sizes == [2, 3, 1]
    assert_same_function(reduced, model)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_small_weights_are_not_taken_for_zeros(activation):
    model = network(activation, torch.float32, (2, 4, 1))
    weight = torch.tensor([[1, 1e-12], [1, 2e-12], [0, 1e-12], [1e12, 0]])
    put(model.layers[0], weight=weight, bias=torch.ones(4))
    put(model.layers[1], weight=torch.tensor([[1, 1, 1, 1e-12]]))
    x = torch.randn(20, 2) * torch.tensor([1, 1e12])
    form = canonical.canonicalize(model)
    assert form.sizes == model.sizes
    torch.testing.assert_close(form(x), model(x))


def test_weights_that_would_leave_the_range_are_refused():
    for size in (1e25, 1e-25):
        model = network("abs2", torch.complex64, (3, 4, 2), bias=False)
        model.layers[0].weight.data *= size
        with pytest.raises(ValueError, match=r"layer 2 are out of the range of torch\.complex64"):
            canonical.canonicalize(model)


@pytest.mark.parametrize("form", FORMS)
def test_all_else_about_the_model_survives(form, tmp_path):
    torch.manual_seed(0)
    model = encoded(MLP([3, 4, 2], ck.nn.LeakyReLU(0.3), output="abs2"), head="sigmoid").eval()
    model.layers[0].precision = "high"
    before, state = copy.deepcopy(model), torch.get_rng_state()
    result = form(model)
    assert torch.equal(torch.get_rng_state(), state)
    assert not result.training
    assert all(parameter.requires_grad for parameter in result.parameters())
    result.save(tmp_path / "model")
    for parameter in result.parameters():
        parameter.data.zero_()
    assert_same_weights(model, before, exactly=True)

    loaded = MLP.load(tmp_path / "model")
    assert loaded.encoding == model.encoding
    assert loaded.layers[0].activation.negative_slope == 0.3
    assert loaded.layers[0].precision == "high"


def test_half_precision_comes_back_as_single():
    model = network("relu", torch.bfloat16)
    form = canonical.canonicalize(model)
    assert form.layers[0].weight.dtype == torch.float32
    assert_same_function(form, model.float())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "activation", [None, "identity", "real", ck.nn.LeakyReLU(1.0), ck.nn.Softshrink(0.0)], ids=str
)
def test_linear_hidden_layers_are_refused(form, activation):
    with pytest.raises(ValueError, match="no finite description"):
        form(MLP([2, 3, 2], activation))


@pytest.mark.parametrize("call", [*FORMS, lambda model: canonical.merge([model, model])])
@pytest.mark.parametrize(
    "activation", ["prelu", "log_cosh", "sin", ck.nn.Gabor(learnable=True)], ids=str
)
def test_activations_of_unknown_symmetry_are_refused(call, activation):
    for model in (MLP([2, 3, 2], activation), MLP([2, 2], output=activation, dtype=torch.float32)):
        with pytest.raises(ValueError, match=r"symmetries of .* are not described"):
            call(model)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["layers.1.weight", "layers.0.bias", "layers.0.activation.bias"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_non_finite_weights_are_refused(form, name, value):
    model = network("modrelu")
    model.get_parameter(name).data.view(-1)[0] = value
    with pytest.raises(ValueError, match=f"non-finite values in {name}"):
        form(model)


def test_other_modules_and_unfitting_encodings_are_refused():
    with pytest.raises(TypeError, match=r"is a Linear; a cplx_mlp\.MLP is needed"):
        canonical.reduce(torch.nn.Linear(2, 2))
    with pytest.raises(ValueError, match="3 inputs and 3 labels"):
        canonical.reduce(encoded(network("relu"), "abc"))
