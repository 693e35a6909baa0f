"""Our layers under torch's module machinery, beside `torch.nn.Linear`."""

import copy
import pickle

import pytest
import torch
from torch.nn.utils import parametrizations, parametrize, prune

import cplx_kernels as ck
from tests.pytorch.models import Everything, assert_same, batch, results, seeded_model


def both_layers(edit):
    for kind in (ck.nn.Linear, torch.nn.Linear):
        torch.manual_seed(0)
        layer = kind(5, 5, dtype=torch.complex64)
        edit(layer)
        yield results(layer, layer, torch.complex(batch(), batch().flip(0)))


class Hermitian(torch.nn.Module):
    def forward(self, weight):
        return (weight + weight.mH).conj()  # lazily


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m.register_forward_pre_hook(lambda _, args: (args[0] * 1j,)),
        lambda m: m.register_forward_hook(lambda _, args, y: y.add_(args[0])),
        lambda m: m.register_full_backward_hook(lambda _, grads, __: (grads[0] * 2,)),
        lambda m: m.weight.register_hook(lambda grad: grad * 3j),
        lambda m: parametrize.register_parametrization(m, "weight", Hermitian()),
        lambda m: prune.custom_from_mask(m, "weight", torch.eye(5)),
        parametrizations.orthogonal,
        parametrizations.spectral_norm,
    ],
)
def test_hooks_and_parametrizations(edit):
    assert_same(*both_layers(edit))


def through_meta():
    with torch.device("meta"):
        model = Everything()
    model.to_empty(device="cpu").load_state_dict(seeded_model().state_dict())
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: copy.deepcopy(seeded_model()),
        lambda: pickle.loads(pickle.dumps(seeded_model())),
        through_meta,
    ],
    ids=["deepcopy", "pickle", "meta"],
)
def test_copies_compute_the_same(make):
    model, twin = seeded_model(), make()
    found, right = results(twin, twin, batch()), results(model, model, batch())
    torch.testing.assert_close(found, right, rtol=0, atol=0)


def test_forward_and_backward_on_the_meta_device():
    model, x = seeded_model().to("meta"), batch().to("meta")
    y = model(x)
    assert (y.shape, y.dtype, y.is_meta) == ((7, 3), torch.float32, True)
    y.sum().backward()
    assert all((p.grad.shape, p.grad.dtype) == (p.shape, p.dtype) for p in model.parameters())


def test_a_tensor_subclass_comes_out_again():
    class Tagged(torch.Tensor):
        pass

    model = seeded_model()
    y = model(batch().as_subclass(Tagged))
    assert type(y) is Tagged
    assert_same(y.as_subclass(torch.Tensor), model(batch()))
