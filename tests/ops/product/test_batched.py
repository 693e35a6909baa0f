"""ck.matmul, ck.nn.GroupedLinear and ck.modewise_linear, against torch in complex128."""

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._ops.product import definition
from tests.oracle import LIMITS, activation_for, assert_close, assert_matches, randn, widen


def leaf(shape, device, real=False):
    return (
        None if shape is None else (0.4 * randn(*shape, device=device, real=real)).requires_grad_()
    )


@pytest.mark.parametrize(
    ("a", "b", "bias"),
    [
        ((5,), (5,), None),
        ((5,), (5, 3), (3,)),
        ((4, 5), (5,), (1,)),
        ((5,), (2, 5, 3), (2, 1, 3)),
        ((2, 4, 5), (5, 3), (1, 1, 3)),
        ((2, 4, 5), (5, 3), (2, 1, 3)),
        ((4, 5), (2, 5, 3), (3,)),
        ((2, 1, 19, 17), (3, 17, 21), (3, 1, 21)),
        ((0, 4, 5), (1, 5, 3), (3,)),
        ((2, 4, 0), (2, 0, 3), (3,)),
    ],
)
def test_matmul_broadcasts_as_torch(backend, a, b, bias):
    arguments = leaf(a, backend), leaf(b, backend), leaf(bias, backend)
    assert_matches(ck.matmul, torch.matmul, *arguments[:2])
    assert_matches(ck.matmul, ck.reference.matmul, *arguments, "split_tanh")


@pytest.mark.parametrize("name", ["relu", "abs", "real", "modrelu"])
@pytest.mark.parametrize("real", [None, "a", "b"])
def test_matmul_activations_and_real_operands(backend, name, real):
    a, b = leaf((2, 18, 17), backend, real == "a"), leaf((2, 17, 19), backend, real == "b")
    activation = activation_for(name, 19, backend)
    assert_matches(ck.matmul, ck.reference.matmul, a, b, leaf((2, 1, 19), backend), activation)


@pytest.mark.parametrize("leading", [(), (0,), (21,), (2, 3)])
@pytest.mark.parametrize("name", [None, "softshrink", "abs2", "modrelu"])
def test_grouped_linear(backend, leading, name):
    x, weight, bias = (
        leaf((*leading, 3, 17), backend),
        leaf((3, 18, 17), backend),
        leaf((3, 18), backend),
    )
    activation = activation_for(name, 18, backend)
    assert_matches(ck.grouped_linear, definition.grouped_linear, x, weight, bias, activation)


def test_grouped_layer_is_one_linear_layer_a_group(backend):
    layer = ck.nn.GroupedLinear(3, 5, 7, device=backend, activation="relu")
    x = randn(9, 3, 5, device=backend)
    groups = zip(widen(x).unbind(1), widen(layer.weight), widen(layer.bias), strict=True)
    assert_close(layer(x), torch.stack([ck.reference.linear(*g, "relu") for g in groups], 1))


def einsum(x, weight):
    return torch.einsum("bi...,io...->bo...", x + 0j, weight + 0j)


@pytest.mark.parametrize("modes", [(), (1,), (37,), (5, 7), (2, 3, 1, 2), (2, 1, 2, 2, 3), (0,)])
@pytest.mark.parametrize("real", [None, "x", "weight"])
def test_modewise(backend, modes, real):
    x, weight = (
        leaf((3, 5, *modes), backend, real == "x"),
        leaf((5, 7, *modes), backend, real == "weight"),
    )
    assert_matches(ck.modewise_linear, einsum, x, weight)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_modewise_with_empty_channels(backend, shape):
    b, i, o = shape
    assert_matches(ck.modewise_linear, einsum, leaf((b, i, 5), backend), leaf((i, o, 5), backend))


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[:, :, 1:6, :19],
        lambda t: t[:, :, ::2, 1::3],
        lambda t: t[:, :, -3:].conj(),
        lambda t: t.transpose(2, 3),
        lambda t: t[:, :, :1, :1].expand(-1, -1, 3, 4),
    ],
)
def test_modewise_reads_views(backend, view):
    def on_views(function):
        return lambda x, weight: function(view(x), view(weight))

    x, weight = leaf((2, 3, 7, 21), backend), leaf((3, 5, 7, 21), backend)
    assert_matches(on_views(ck.modewise_linear), on_views(einsum), x, weight)


@pytest.mark.parametrize("shape", [(19, 70, 67, 9, 33), (2, 3, 2, 40, 33)])
def test_modewise_across_blocks(hardware, shape):
    b, i, o, *modes = shape
    x = leaf((b, i, modes[0], 40), hardware)[..., : modes[1]]
    assert_matches(ck.modewise_linear, einsum, x, leaf((i, o, *modes), hardware))


@pytest.mark.parametrize("precision", LIMITS)
def test_batched_products_keep_the_limits(kernel, precision):
    a, b = leaf((2, 33, 40), kernel), leaf((2, 40, 35), kernel)
    limit = LIMITS[precision]
    assert_matches(lambda *t: ck.matmul(*t, precision=precision), torch.matmul, a, b, limit=limit)
    a, b = leaf((2, 6, 9), kernel), leaf((6, 4, 9), kernel)
    assert_matches(
        lambda *t: ck.modewise_linear(*t, precision=precision), einsum, a, b, limit=limit
    )


def test_complex128(backend):
    x, weight, bias = (leaf(s, backend).cdouble() for s in ((4, 3, 5), (3, 2, 5), (3, 2)))
    assert_matches(
        ck.grouped_linear, definition.grouped_linear, x, weight, bias, "gelu", limit=1e-14
    )
    assert_matches(ck.matmul, ck.reference.matmul, x[1:].real, weight.mT, limit=1e-14)
    assert_matches(ck.modewise_linear, einsum, x.real, weight, limit=1e-14)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_the_gradient_of_b_is_laid_out_as_b_is(batch):
    a, b = leaf((*batch, 4, 5), "cpu"), leaf((*batch, 5, 5), "cpu")
    for operand in (b, b.mT):
        (grad,) = torch.autograd.grad(ck.matmul(a, operand).abs().sum(), operand)
        assert grad.stride() == operand.stride()
