import copy
import math

import pytest
import torch

import cplx_kernels as ck
from cplx_mlp import MLP, canonical
from tests.mlp.canonical.networks import (
    assert_same_function,
    double_dtypes,
    encoded,
    every_activation,
    moved,
    network,
    padded,
    put,
    reencoded,
)


def noisy(model, size, seed=3):
    torch.manual_seed(seed)
    model = copy.deepcopy(model)
    for parameter in model.parameters():
        parameter.data += size * torch.randn_like(parameter)
    return model


@every_activation
@pytest.mark.parametrize("dtype", [torch.complex64, torch.float32], ids=str)
def test_disguises_are_seen_through_and_changes_are_not(activation, dtype):
    model = network(activation, dtype, output="abs2")
    disguised = moved(padded(model))
    assert canonical.equivalent(model, disguised)
    assert canonical.equivalent(disguised, model)
    for name, _ in model.named_parameters():
        changed = copy.deepcopy(model)
        changed.get_parameter(name).data.view(-1)[-1] += 0.01
        assert not canonical.equivalent(changed, disguised), name


@every_activation
def test_the_tolerance_is_kept_to(activation):
    """The noise also wakes dead units, stirs constant ones and parts duplicates."""
    model = network(activation)
    other = moved(noisy(padded(model), 1e-6))
    assert canonical.equivalent(model, other, rtol=1e-4)
    assert not canonical.equivalent(model, other, rtol=1e-8)
    assert canonical.equivalent(model, moved(model), rtol=0)


@double_dtypes
@pytest.mark.parametrize("activation", ["tanh", "gaussian", "relu", "odd_rational"])
@pytest.mark.parametrize("spacing", [1e-12, 1e-7, 1e-5, 1e-4])
def test_near_ties_and_near_zero_leading_weights(dtype, activation, spacing):
    model = network(activation, dtype, (3, 8, 4, 2))
    first = model.layers[0]
    first.weight.data[:, 0] = 1e-12
    first.weight.data[4:] = first.weight.data[0] + spacing * torch.randn(4, 3, dtype=dtype)
    first.bias.data[4:] = first.bias.data[0].clone()
    for seed in range(4):
        assert canonical.equivalent(model, moved(noisy(model, 1e-8, seed), seed))


def test_biases_on_either_side_of_half_a_period_match():
    a, b = network("tanh"), network("tanh")
    a.layers[0].bias.data[:] = 0.3 + 1j * (math.pi / 2 - 1e-9)
    b.layers[0].bias.data[:] = 0.3 + 1j * (math.pi / 2 + 1e-9)
    assert canonical.equivalent(a, moved(b))


def test_a_chain_of_near_units_does_not_join_far_ones():
    a = network("tanh", torch.float64, (1, 200, 1))
    put(a.layers[0], weight=1.005 ** torch.arange(200.0).double()[:, None])
    a.layers[0].bias.data.zero_()
    b = copy.deepcopy(a)
    put(b.layers[1], weight=a.layers[1].weight.flip(1))
    assert not canonical.equivalent(a, b, rtol=1e-2)


def test_a_small_unit_with_large_outgoing_weights_hides_nothing():
    a = network("tanh", torch.float64, (3, 4, 2))
    a.layers[0].weight.data[0] *= 1e-8
    a.layers[0].bias.data[0] *= 1e-8
    a.layers[1].weight.data[:, 0] *= 1e8
    b = copy.deepcopy(a)
    b.layers[1].weight.data[0, 1] += 0.01
    assert "output weights differ" in canonical.equivalent(a, b).reason


@pytest.mark.parametrize(
    ("activation", "options", "conclusive"),
    [
        ("tanh", {}, True),
        ("gaussian", {}, True),
        ("lorentzian", {}, True),
        ("odd_rational", {}, True),
        ("split_sigmoid", {}, True),
        ("tanh", {"bias": False}, True),
        ("relu", {}, False),
        ("abs2", {}, False),
        ("tanh", {"dtype": torch.complex128}, False),
        ("tanh", {"sizes": (3, 4, 4, 2)}, False),
        ("tanh", {"output": "abs2"}, False),
    ],
)
def test_a_no_says_whether_it_is_a_theorem(activation, options, conclusive):
    options = {"dtype": torch.float64, "sizes": (3, 4, 2)} | options
    result = canonical.equivalent(*(network(activation, seed=seed, **options) for seed in (0, 1)))
    assert not result
    assert result.conclusive == conclusive
    assert "hidden layer 1 has no match for 8 of its 4 + 4 units" in result.reason
    assert ("theorem" in result.reason) == conclusive
    assert ("No known symmetry" in result.reason) != conclusive


@double_dtypes
def test_theorem_4_gives_one_function_that_no_symmetry_explains(dtype):
    """P(y) = 3 P(y + a) - 3 P(y + 2a) + P(y + 3a) for every P of degree 2."""
    one, three = (network("abs2", dtype, (1, width, 1)) for width in (1, 3))
    for model, shifts, outgoing in ((one, [0], [1]), (three, [0.5, 1, 1.5], [3, -3, 1])):
        bias = torch.tensor(shifts, dtype=dtype)
        put(model.layers[0], weight=torch.ones_like(bias)[:, None], bias=bias)
        put(model.layers[1], weight=torch.tensor([outgoing], dtype=dtype), bias=0 * bias[:1])
    assert_same_function(one, three)
    result = canonical.equivalent(one, three)
    assert not result
    assert not result.conclusive


@pytest.mark.parametrize("activation", ["gaussian", "split_sigmoid"])
def test_biases_and_precision_need_not_match(activation):
    plain = network(activation, torch.float32, (3, 4, 2), bias=False)
    plain.layers[0].weight.data[0] = 0
    biased = copy.deepcopy(plain).double()
    for layer in biased.layers:
        put(layer, bias=torch.zeros_like(layer.weight[:, 0]))
    assert canonical.equivalent(plain, canonical.reduce(moved(biased)))


@double_dtypes
@pytest.mark.parametrize("complex_data", [False, True])
def test_input_scaling_and_labels_count(dtype, complex_data):
    model = encoded(network("abs", dtype, (4, 5, 2)), complex_data=complex_data)
    other = moved(reencoded(model))
    assert_same_function(other, model)
    assert canonical.equivalent(model, other)

    def same_weights(**options):
        twin = encoded(copy.deepcopy(model), complex_data=complex_data, **options)
        return canonical.equivalent(model, twin)

    assert same_weights()
    assert not same_weights(labels=("dog", "cat"))
    assert "different input scalings" in same_weights(seed=1).reason
    assert "only one has 'dog'" in same_weights(labels=("cat", "eel")).reason
    assert "different heads" in same_weights(head="sigmoid").reason

    bare = copy.deepcopy(model)
    bare.encoding = None
    assert not canonical.equivalent(bare, model)
    model.encoding.shift.zero_()
    model.encoding.scale.fill_(1)
    assert canonical.equivalent(bare, model)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: MLP([4, 5, 2], "leaky_relu"), "number of inputs"),
        (lambda: MLP([3, 5, 1], "leaky_relu"), "number of outputs"),
        (lambda: MLP([3, 5, 5, 2], "leaky_relu"), "number of layers"),
        (lambda: MLP([3, 5, 2], "tanh"), "activations"),
        (lambda: MLP([3, 5, 2], ck.nn.LeakyReLU(0.2)), "activations"),
        (lambda: MLP([3, 5, 2], "leaky_relu", output="abs2"), "activations"),
        (lambda: MLP([3, 5, 2], "leaky_relu", dtype=torch.float32), "kind of weights"),
        (lambda: encoded(MLP([3, 5, 2], "leaky_relu"), complex_data=True), "kind of data"),
    ],
)
def test_mismatched_architectures_are_refused(other, cause):
    with pytest.raises(ValueError, match=cause):
        canonical.equivalent(encoded(MLP([3, 5, 2], "leaky_relu")), other())


def test_bad_tolerances_and_weights_are_refused():
    model, broken = network("relu"), network("relu")
    for rtol in (-1e-3, 1, math.nan):
        with pytest.raises(ValueError, match="rtol"):
            canonical.equivalent(model, model, rtol=rtol)
    broken.layers[0].weight.data[0, 0] = math.nan
    with pytest.raises(ValueError, match="the second model has non-finite"):
        canonical.equivalent(model, broken)
