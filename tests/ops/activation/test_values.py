"""Each activation at single points: closed forms, float32's whole range, and NaN."""

import cmath
import math

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.nn.activations import as_module
from tests.oracle import assert_close, randn, widen


def probe(points, activation, device, grad=1):
    """The value and gradient at each point, through a layer with a weight of 1."""
    z = torch.as_tensor(points, dtype=torch.complex64).to(device)[:, None].requires_grad_()
    if isinstance(activation, torch.nn.Module):
        activation = activation.to(device)
    y = ck.linear(z, torch.ones(1, 1, dtype=torch.complex64, device=device), None, activation)
    (dz,) = torch.autograd.grad(y, z, torch.full_like(y, grad if y.is_complex() else grad.real))
    return widen(y).detach()[:, 0], widen(dz)[:, 0]


def _gelu(x):
    return x * math.erfc(-x / math.sqrt(2)) / 2


def _split(f, z):
    return complex(f(z.real), f(z.imag))


CLOSED_FORMS = {
    "identity": lambda z: z,
    "tanh": cmath.tanh,
    "relu": lambda z: _split(lambda x: max(x, 0), z),
    "abs2": lambda z: abs(z) ** 2,
    "abs": abs,
    "real": lambda z: z.real,
    "leaky_relu": lambda z: _split(lambda x: max(x, 0.01 * x), z),
    "gelu": lambda z: _split(_gelu, z),
    "split_tanh": lambda z: _split(math.tanh, z),
    "silu": lambda z: _split(lambda x: x / (1 + math.exp(-x)), z),
    "split_sigmoid": lambda z: _split(lambda x: 1 / (1 + math.exp(-x)), z),
    "softshrink": lambda z: _split(lambda x: math.copysign(max(abs(x) - 0.5, 0), x), z),
    "modrelu": lambda z: max(abs(z) - 0.5, 0) * z / abs(z),
    "zrelu": lambda z: z if z.real > 0 and z.imag > 0 else 0j,
    "cardioid": lambda z: z * (1 + math.cos(cmath.phase(z))) / 2,
    "gabor": lambda z: cmath.exp(10j * z - 100 * abs(z) ** 2),
    "gaussian": lambda z: math.exp(-(abs(z) ** 2)),
    "lorentzian": lambda z: 1 / (1 + abs(z) ** 2),
    "odd_rational": lambda z: z / (1 + abs(z) ** 2),
    "prelu": lambda z: _split(lambda x: max(x, 0.25 * x), z),
    "log_cosh": lambda z: cmath.log(cmath.cosh(z)),
    "sin": cmath.sin,
}


def _module(name):
    return ck.nn.ModReLU(bias=-0.5) if name == "modrelu" else as_module(name)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_closed_forms(backend, name):
    points = [0.75 + 0.25j, -1.5 + 0.125j, 0.0625 - 0.03125j, -0.25 - 2j, 1 + 0j, 1j]
    expected = torch.tensor([CLOSED_FORMS[name](z) for z in points])
    assert_close(probe(points, _module(name), backend)[0], expected, 1e-6)
    assert_close(_module(name).to(backend)(torch.tensor(points, device=backend)), expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "z", "value", "gradient"),
    [
        ("abs", 3e20 + 4e20j, 5e20, 0.6 + 0.8j),
        ("abs", 3e-30 + 4e-30j, 5e-30, 0.6 + 0.8j),
        ("abs", 0, 0, 0),
        ("modrelu", 0, 0, 0),
        ("modrelu", 1e-23, 0, 0),
        ("modrelu", 1e-40, 0, 0),
        ("cardioid", 1e-23, 1e-23, 1),
        ("cardioid", 0, 0, 0.5),
        ("tanh", 100 + 1j, 1, 0),
        ("tanh", 1e-10 + 1e-10j, 1e-10 + 1e-10j, 1),
        ("odd_rational", 1e25j, 1e-25j, 0),
        ("gabor", 3e38 - 3e38j, 0, 0),
        ("gabor", 0, 1, -10j),
        ("log_cosh", 1e-10, 5e-21, 1e-10),
        ("log_cosh", -200 + 3j, 200 - math.log(2) - 3j, -1),
        ("log_cosh", 3e38, 3e38, 1),
        ("prelu", 0, 0, 0.25),
    ],
)
def test_hard_points(backend, name, z, value, gradient):
    y, dz = probe([z] * 17, _module(name), backend)
    assert ((y - value).abs() <= 5e-7 * abs(value)).all()
    assert ((dz - gradient).abs() <= 5e-7 * abs(gradient)).all()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_over_the_range_of_float32(backend, name):
    sizes = torch.cat(
        [torch.logspace(-42, 38.3, 160, dtype=torch.float64), torch.linspace(0, 12, 160)]
    )
    points = torch.polar(sizes, 2 * math.pi * torch.rand(320, dtype=torch.float64)).cfloat()
    if backend.type == "cuda":
        points = points[sizes > 1e-36]  # tensor cores may flush subnormal operands
    grad = 0.6 - 0.8j
    y, dz = probe(points, _module(name), backend, grad)

    z = widen(points).requires_grad_()
    expected = widen(_module(name))(z)
    incoming = torch.full_like(expected, grad if expected.is_complex() else grad.real)
    (expected_dz,) = torch.autograd.grad(expected, z, incoming)
    z, expected = z.detach(), expected.detach()

    # A few ulps of the value, and what a few ulps of z would do to it.
    slope = expected_dz.abs() + (name in ("modrelu", "softshrink", "gelu", "cardioid"))
    growth = 1 + {"gabor": 200, "gaussian": 2}.get(name, 0) * z.abs().square().clamp(max=100)
    allowed = 1e-6 * (expected.abs() * growth + (name != "tanh") * slope * z.abs()) + 2e-38
    fits = expected.abs() < 3e38
    assert ((y - expected).abs() <= allowed)[fits].all()
    fits = expected_dz.abs() < 3e38
    assert dz.isfinite()[fits].all()
    # Below 1e-37, z itself has too few bits for its direction to be known.
    allowed = 3e-6 * (expected_dz.abs() * growth + 1)
    assert ((dz - expected_dz).abs() <= allowed)[fits & (z.abs() > 1e-37)].all()


@pytest.mark.parametrize("size", [1e-20, 1e-3, 1, 1e20])
def test_modrelu_with_a_positive_bias(backend, size):
    u, grad = 0.6 + 0.8j, 1j * (0.6 + 0.8j)  # a gradient across the direction of z
    y, dz = probe([size * u] * 17, ck.nn.ModReLU(bias=0.25), backend, grad)
    assert_close(y, torch.full_like(y, (size + 0.25) * u), 5e-7)
    assert_close(dz, torch.full_like(dz, (1 + 0.25 / size) * grad), 5e-7)


def test_tanh_near_its_poles_and_far_along_the_imaginary_axis(kernel):
    heights = torch.tensor([math.pi / 2, 1.5707, 3 * math.pi / 2, 5000.5, 8193, 1e7, 3e30])
    points = torch.complex(torch.tensor([[0.0], [1e-6], [-0.3]]), heights[None]).flatten()
    expected = torch.tanh(widen(points))
    assert ((probe(points, "tanh", kernel)[0] - expected).abs() <= 1e-6 * expected.abs()).all()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_nan_reaches_the_output(backend, name):
    y, _ = probe([complex(math.nan, -1), 0.1] * 9, _module(name), backend)
    assert y[::2].isnan().all()
    assert y[1::2].isfinite().all()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_modules_work_alone_on_any_tensor(name):
    module, z = _module(name), 0.2 * randn(3, 4)
    assert module(z).is_complex() != ACTIVATIONS[name].real_valued
    assert_close(module(z.conj_physical().mH).T, module(z))
    assert_close(module(z[0, 0]), module(z)[0, 0])
    assert_close(module(z.real), module(z.real + 0j))


def test_names_mean_the_modules_defaults():
    for name, row in ACTIVATIONS.items():
        assert as_module(name)._unpack()[:2] == (name, row.defaults)
