"""The activation modules: their arguments, and what else a layer takes as its activation."""

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_close, assert_matches, operands, randn, widen


class Doubled(ck.nn.CReLU):
    def forward(self, z):
        return 2 * super().forward(z)


class Scaled(ck.nn.Activation):
    name = "scaled"

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.linspace(1, 3, 7))

    def forward(self, z):
        return self.gain * z * z


@pytest.mark.parametrize(
    "make", [torch.nn.Tanh, torch.nn.Identity, torch.nn.Sigmoid, Doubled, Scaled]
)
def test_other_modules_as_the_activation(backend, make):
    def after(x, weight, bias, module):
        return module(x @ weight.T + bias)

    arguments = *operands(6, 5, 7, backend), make().to(backend)
    assert_matches(ck.linear, after, *arguments)
    assert_matches(ck.reference.linear, after, *arguments)
    layer = ck.nn.Linear(5, 7, device=backend, activation=arguments[3])
    assert_close(layer(arguments[0]), after(arguments[0], layer.weight, layer.bias, arguments[3]))


def test_torchs_tanh_is_fused():
    assert type(ck.nn.Linear(2, 2, activation=torch.nn.Tanh()).activation) is ck.nn.Tanh


@pytest.mark.parametrize("kind", [ck.nn.CReLU, ck.nn.LeakyReLU])
def test_in_place(backend, kind):
    def edited(z):
        z = z.clone()
        assert kind(inplace=True)(z) is z
        return z

    assert_matches(edited, kind(), randn(4, 5, device=backend).requires_grad_())
    x, weight, _ = operands(4, 5, 3, backend)
    right = kind()(widen(x) @ widen(weight).T)
    assert_close(ck.linear(x, weight, None, kind(inplace=True)), right)
