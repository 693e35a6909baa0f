"""An activation on its own and its backward pass, in every layout, against closed forms."""

import pytest
import torch

from cplx_kernels import gpu
from tests.gpu.harness import assert_near, blank, multiply, normal, wide


def prelu(z, p):
    re, im = z.real, z.imag
    return torch.complex(re.where(re > 0, re * p.real), im.where(im > 0, im * p.imag))


def gabor(z, p):
    return torch.exp(1j * p.real * z - (p.imag * z.abs()) ** 2)


def modrelu(z, p):
    return (z.abs() + p).relu() * z.sgn()


def laid_out(tensor, dense_rows):
    return tensor.mT.contiguous().mT if dense_rows else tensor


@pytest.mark.parametrize(
    ("form", "shape", "dense_rows"),
    [
        (prelu, (1, 1), False),
        (prelu, (1100, 1), False),
        (prelu, (2, 37, 35), False),
        (prelu, (2, 600, 2), True),
        (gabor, (300, 17), False),
        (gabor, (2, 9, 35), True),
        (modrelu, (1100, 9), True),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_values_and_gradients_with_a_parameter(form, shape, dense_rows):
    *groups, _, n = shape
    source, grad = normal(*shape), laid_out(normal(*shape), not dense_rows)
    bias, p = normal(*groups, 2 * n)[..., ::2], normal(*groups, n)
    if form is modrelu:
        p = -0.5 * p.abs()
    y, z, dz = (laid_out(blank(*shape), dense_rows) for _ in range(3))
    dbias, dp = blank(*groups, n), blank(*groups, n, real=not p.is_complex())
    gpu.activate(source, bias, p, y, z, form.__name__, [])
    gpu.activation_backward(grad, z, p, dz, dbias, dp, form.__name__, [])

    assert torch.equal(z, source + bias.unsqueeze(-2))
    leaves = wide(z).requires_grad_(), wide(p).requires_grad_()
    want = form(leaves[0], leaves[1].unsqueeze(-2))
    want_dz, want_dp = torch.autograd.grad(want, leaves, wide(grad))
    for got, truth in ((y, want), (dz, want_dz), (dbias, want_dz.sum(-2)), (dp, want_dp)):
        assert_near(got, truth.detach(), 2e-6)


def test_a_real_input_lies_on_the_real_axis():
    source, grad, y, dz = normal(40, 3, real=True), normal(40, 3), blank(40, 3), blank(40, 3)
    gpu.activate(source, None, None, y, None, "gabor", [2.0, 0.5])
    gpu.activation_backward(grad, source, None, dz, None, None, "gabor", [2.0, 0.5])
    z = wide(source).cdouble().requires_grad_()
    want = gabor(z, torch.tensor(2 + 0.5j))
    assert_near(y, want.detach(), 1e-6)
    assert_near(dz, torch.autograd.grad(want, z, wide(grad))[0], 1e-6)


def test_a_real_result():
    z, y = normal(5, 3), blank(5, 3, real=True)
    gpu.activate(z, None, None, y, None, "abs", [])
    assert_near(y, wide(z).abs(), 1e-6)


def test_a_product_ends_in_a_complex_parameter():
    x, w, p, z = normal(9, 20), normal(5, 20), normal(5), blank(9, 5)
    y = blank(9, 5)
    gpu.product(x, w, None, p, y, z, "prelu", [], "highest", False, False)
    assert torch.equal(z, multiply(x, w))
    assert torch.equal(y, prelu(z, p))
