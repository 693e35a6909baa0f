"""The activation modules: their arguments, and what else a layer takes as its activation."""

import math

import pytest
import torch
from torch.autograd import gradgradcheck

import cplx_kernels as ck
from cplx_kernels._ops.activation.fusion import apply_plainly
from cplx_kernels.nn.activations import as_module, from_unpacked
from tests.oracle import (
    EVERY_ACTIVATION,
    activation_for,
    assert_close,
    assert_matches,
    operands,
    randn,
    widen,
)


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


def module_for(name, features, device):
    return as_module(activation_for(name, features, device))


def in_plain_torch(z, module):
    return apply_plainly(z, module, -1 if module.dim is None else module.dim)


def check_alone(z, module):
    assert_matches(lambda z, module: module(z), in_plain_torch, z.requires_grad_(), module)


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
@pytest.mark.parametrize("real", [False, True])
def test_values_and_gradients_alone(backend, name, real):
    check_alone(0.4 * randn(9, 35, device=backend, real=real), module_for(name, 35, backend))


LAYOUTS = {
    "dense": lambda z: z,
    "channels last": lambda z: z.contiguous(memory_format=torch.channels_last),
    "permuted": lambda z: z.permute(3, 1, 0, 2).contiguous().permute(2, 1, 3, 0),
    "sliced": lambda z: z.repeat(1, 2, 1, 2)[:, : z.shape[1], :, ::2],
    "expanded": lambda z: z[:1, :, :1].expand(z.shape),
    "conjugated": lambda z: z.conj(),
}


@pytest.mark.parametrize("name", ["modrelu", "prelu"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_kept_with_features_on_any_axis(backend, name, layout):
    for dim in (0, 1, -2, -1):
        z = LAYOUTS[layout](0.4 * randn(2, 5, 3, 18, device=backend))
        module = module_for(name, z.shape[dim], backend)
        module.dim = dim
        shape = [size if axis == dim % 4 else 1 for axis, size in enumerate(z.shape)]

        def by_hand(z, module, shape=shape):
            if name == "modrelu":
                return torch.relu(z.abs() + module.bias.view(shape)) * z.sgn()
            a = module.weight.view(shape)
            parts = (z.real, a.real), (z.imag, a.imag)
            return torch.complex(*(x.relu() - slope * (-x).relu() for x, slope in parts))

        assert_matches(lambda z, module: module(z), by_hand, z.requires_grad_(), module)
        if layout != "expanded":
            assert module(z).stride() == torch.empty_like(z).stride()


@pytest.mark.parametrize("name", ["tanh", "abs", "prelu"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3,)])
def test_scalars_vectors_and_empty_tensors(backend, name, shape):
    check_alone(0.4 * randn(*shape, device=backend), as_module(name, backend))


def test_other_dtypes_are_promoted(backend):
    for dtype in (torch.int64, torch.bfloat16, torch.float64):
        y = ck.nn.CReLU()(torch.tensor([-1, 2], dtype=dtype, device=backend))
        assert y.tolist() == [0, 2]
        assert y.dtype == torch.promote_types(dtype, torch.complex64)


@pytest.mark.parametrize("name", ["tanh", "abs", "learnable gabor"])
def test_second_derivatives_and_opcheck_alone(name):
    module, z = widen(module_for(name, 3, "cpu")), widen(0.4 * randn(3, 2)).requires_grad_()
    name, constants, parameter = module._unpack()
    parameter = None if parameter is None else parameter.detach().requires_grad_()
    bias, op = widen(0.1 * randn(3)).requires_grad_(), torch.ops.cplx_kernels.activate.default
    torch.library.opcheck(op, (z, bias, name, constants, parameter, 0))
    assert gradgradcheck(lambda z, b, p: op(z, b, name, constants, p, 0), (z, bias, parameter))


def test_a_million_elements(hardware):
    z = 0.4 * randn(4, 16, 128, 128, device=hardware)
    check_alone(z, ck.nn.PReLU(16, device=hardware))


@pytest.mark.parametrize("fused", [False, True])
def test_gabor_trains_a_given_parameter(backend, fused):
    omega = torch.nn.Parameter(torch.tensor([2.0], device=backend))
    module, z = ck.nn.Gabor(omega, 1.5), torch.tensor([[0.5 + 0j]], device=backend)
    assert dict(module.named_parameters()) == {"omega": omega}
    y = ck.linear(z, torch.ones_like(z), None, module) if fused else module(z)
    y.real.sum().backward()
    assert omega.grad.item() == pytest.approx(-0.5 * math.sin(1) * math.exp(-0.5625), rel=1e-6)


def test_a_learnable_gabor_far_from_its_envelope(backend):
    module = ck.nn.Gabor(20, 30, learnable=True, device=backend)
    z = torch.tensor([3e38 - 3e38j, -1e20j, 5], device=backend, requires_grad=True)
    y = module(z)
    for found in (y, *torch.autograd.grad(y, [z, *module.parameters()], torch.ones_like(y))):
        assert not found.any()


def test_a_state_from_when_gabor_froze_its_parameter_still_loads():
    old = torch.nn.Sequential(ck.nn.Identity()).state_dict()
    model = torch.nn.Sequential(ck.nn.Gabor(torch.nn.Parameter(torch.tensor(2.0))))
    model.load_state_dict(old)
    assert model[0].omega == 2
    with pytest.raises(RuntimeError, match=r'Missing key.*"0\.omega"'):
        model.load_state_dict(torch.nn.Sequential(ck.nn.Gabor()).state_dict())


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
def test_a_module_can_be_rebuilt_from_what_the_ops_take(name):
    module, z = module_for(name, 5, "cpu"), randn(3, 5)
    assert torch.equal(from_unpacked(*module._unpack())(z), module(z))


def test_a_bias_that_fits_the_channels_suggests_their_axis():
    with pytest.raises(RuntimeError, match="pass dim=1"):
        ck.nn.ModReLU(3)(torch.ones(2, 3, 5, 5, dtype=torch.complex64))
