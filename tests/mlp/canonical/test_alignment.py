import copy
import itertools

import pytest
import torch

from cplx_mlp import MLP, canonical
from tests.mlp.canonical.networks import (
    assert_same_function,
    assert_same_weights,
    double_dtypes,
    encoded,
    every_activation,
    moved,
    network,
    padded,
    put,
    reencoded,
)


def vector(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


@every_activation
@double_dtypes
@pytest.mark.parametrize("bias", [True, False])
def test_a_moved_copy_is_moved_back(activation, dtype, bias):
    model = network(activation, dtype, (3, 6, 5, 4, 2), output="abs2", bias=bias)
    assert_same_weights(canonical.align(moved(model), to=model), model)


@every_activation
@double_dtypes
def test_strangers_come_closer_and_keep_their_function(activation, dtype):
    model, target = (network(activation, dtype, (3, 12, 12, 2), s, output="abs2") for s in (0, 1))
    before = vector(model), vector(target)
    aligned = canonical.align(model, to=target)
    assert_same_function(aligned, model)
    assert (vector(aligned) - vector(target)).norm() < (before[0] - before[1]).norm()
    assert_same_weights(canonical.align(moved(model), to=target), aligned)
    assert all(map(torch.equal, before, (vector(model), vector(target))))


@pytest.mark.parametrize("seed", range(3))
def test_one_hidden_layer_is_aligned_as_well_as_a_full_search_can(seed):
    model, target = (network("split_tanh", sizes=(2, 3, 2), seed=seed + k) for k in (0, 10))

    def units(each):  # outgoing weights turn the other way, so their conjugates turn along
        first, last = each.layers
        return torch.column_stack([first.weight, first.bias, last.weight.mH]).detach()

    best = min(
        (torch.tensor(turns)[:, None] * units(model)[list(order)] - units(target)).norm()
        for order in itertools.permutations(range(3))
        for turns in itertools.product([1 + 0j, 1j, -1 + 0j, -1j], repeat=3)
    )
    aligned = canonical.align(model, to=target)
    assert (units(aligned) - units(target)).norm() == pytest.approx(best)


@pytest.mark.parametrize("activation", ["relu", "abs", "odd_rational"])
def test_outgoing_weights_tell_duplicates_apart_and_zeros_do_no_harm(activation):
    model = network(activation, sizes=(3, 6, 4))
    first, last = model.layers
    put(first, weight=first.weight[[0, 0, 0, 3, 4, 5]], bias=first.bias[[0, 0, 0, 3, 4, 5]])
    last.weight.data[:, 3:5] = 0
    first.weight.data[4], first.bias.data[4] = 0, 0
    assert_same_weights(canonical.align(moved(model), to=model), model)


@pytest.mark.parametrize("activation", ["gaussian", "lorentzian", "tanh", "odd_rational", "abs"])
@double_dtypes
def test_duplicate_units_do_not_spoil_a_merge(activation, dtype):
    for seed in range(6):
        model = network(activation, dtype, (3, 4, 3, 1), seed)
        cancelling = moved(padded(model), seed)
        assert_same_function(canonical.merge([cancelling, cancelling]), model)
        for layer in model.layers[:-1]:
            layer.weight.data[1], layer.bias.data[1] = layer.weight.data[0], layer.bias.data[0]
        assert_same_function(canonical.merge([model, moved(model, seed)]), model)


@every_activation
def test_merging_moved_copies_gives_the_model(activation):
    model = network(activation, torch.complex64, output="abs2")
    assert_same_weights(canonical.merge([model, moved(model, 1), moved(model, 2)]), model)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_merge_is_the_mean_of_the_aligned_weights(count):
    models = [network("split_tanh") for _ in range(count)]
    for parameter in itertools.chain(*(model.parameters() for model in models)):
        parameter.data += 0.02 * torch.randn_like(parameter)
    merged = canonical.merge([models[0], *map(moved, models[1:])])
    torch.testing.assert_close(vector(merged), torch.stack([*map(vector, models)]).mean(0))


@double_dtypes
@pytest.mark.parametrize("complex_data", [False, True])
def test_input_scaling_and_labels_are_allowed_for(dtype, complex_data):
    model = network("abs", dtype, (4, 5, 4, 3), output="abs2")
    other = reencoded(encoded(model, "abc", complex_data=complex_data))
    aligned = canonical.align(moved(other), to=model)
    assert aligned.encoding == other.encoding
    assert_same_weights(aligned, other)
    merged = canonical.merge([model, moved(other)])
    assert merged.encoding == model.encoding
    assert_same_weights(merged, model)


@pytest.mark.parametrize("call", [canonical.align, lambda *pair: canonical.merge(pair)])
def test_mismatches_are_refused(call):
    model = encoded(network("modrelu"))
    for other, cause in [
        (network("modrelu", sizes=(3, 5, 5, 2)), r"sizes.*\[3, 5, 4, 2\].*\[3, 5, 5, 2\]"),
        (network("modrelu", bias=False), "parameters"),
        (network("modrelu-each"), "5 modrelu bias"),
        (network("tanh"), "activations"),
        (encoded(network("modrelu"), "ab"), "different labels"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call(model, other)
    with pytest.raises(ValueError, match="no finite description"):
        call(MLP([2, 2, 2], "identity"), MLP([2, 2, 2], "identity"))


def test_merges_that_would_lose_something_are_refused():
    model = network("relu", bias=False)
    labelled = encoded(copy.deepcopy(model))
    for models, cause in [
        ([], "no models"),
        ([model, labelled], "only one has a saved input scaling"),
        ([labelled, labelled, encoded(copy.deepcopy(model), seed=1)], "1 and 3.*no bias"),
        ([labelled, encoded(copy.deepcopy(model), head="sigmoid")], "different heads"),
    ]:
        with pytest.raises(ValueError, match=cause):
            canonical.merge(models)
