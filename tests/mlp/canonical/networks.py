"""Seeded networks, and edits that keep their function, written without the package under test."""

import copy
import math

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._traits import ACTIVATIONS
from cplx_mlp import MLP
from cplx_mlp.encoding import Encoding

DESCRIBED = [name for name, row in ACTIVATIONS.items() if row.symmetry is not None]
NONLINEAR = [name for name in DESCRIBED if name not in ("identity", "real")]
RADIAL = ["abs", "abs2", "gaussian", "lorentzian"]
ODD = ["tanh", "split_tanh", "split_sigmoid", "softshrink", "odd_rational", "modrelu"]
QUARTER_TURNS = ["split_tanh", "split_sigmoid", "softshrink"]
DEGREE = {"relu": 1, "leaky_relu": 1, "zrelu": 1, "cardioid": 1, "abs": 1, "abs2": 2, "modrelu": 1}

every_activation = pytest.mark.parametrize("activation", [*NONLINEAR, "modrelu-each"])
every_dtype = pytest.mark.parametrize(
    "dtype", [torch.complex64, torch.complex128, torch.float32, torch.float64], ids=str
)
double_dtypes = pytest.mark.parametrize("dtype", [torch.complex128, torch.float64], ids=str)


def precision(model):
    return 1e-11 if model.layers[0].weight.real.dtype == torch.float64 else 2e-5


def put(module, **tensors):
    for name, tensor in tensors.items():
        setattr(module, name, torch.nn.Parameter(tensor.detach().clone()))


def network(activation, dtype=torch.complex128, sizes=(3, 5, 4, 2), seed=0, **options):
    """The name "modrelu-each" gives modReLU a bias a unit; "modrelu" has one a layer."""
    torch.manual_seed(seed)
    special = {"modrelu-each": "modrelu", "gabor": ck.nn.Gabor(1.0, 0.7)}
    model = MLP(sizes, special.get(activation, activation), dtype=dtype, **options)
    for layer in model.layers:
        put(layer, weight=torch.randn_like(layer.weight) / layer.in_features**0.5)
        if layer.bias is not None:
            put(layer, bias=0.5 * torch.randn_like(layer.bias))
        if isinstance(layer.activation, ck.nn.ModReLU):
            features = layer.out_features if activation == "modrelu-each" else 1
            layer.activation = ck.nn.ModReLU(features)
            put(layer.activation, bias=0.2 * torch.randn(features, dtype=dtype.to_real()))
    return model


def encoded(model, labels=("cat", "dog"), *, complex_data=False, seed=0, head="softmax"):
    """Give the model a random input scaling, and labels."""
    torch.manual_seed(seed)
    pairs = complex_data and not model.layers[0].weight.is_complex()
    features = model.sizes[0] // (2 if pairs else 1)
    shift = torch.randn(features, dtype=torch.complex128 if complex_data else torch.float64)
    model.encoding = Encoding(shift, torch.rand(features).double() + 0.5, tuple(labels), head)
    return model


@torch.no_grad()
def reencoded(model, seed=5):
    """The same classifier, with another input scaling and its labels in reverse."""
    old = model.encoding
    model = encoded(
        copy.deepcopy(model), old.labels[::-1], complex_data=old.shift.is_complex(), seed=seed
    )
    gain, offset = model.encoding.scale / old.scale, (model.encoding.shift - old.shift) / old.scale
    first, last = model.layers[0], model.layers[-1]
    if offset.is_complex() and not first.weight.is_complex():
        gain, offset = gain.repeat_interleave(2), torch.view_as_real(offset).flatten()
    first.bias += first.weight @ offset.to(first.weight.dtype)
    first.weight *= gain
    put(last, weight=last.weight.flip(0), bias=last.bias.flip(0))
    return model


def _turns(name, n, dtype, biased):
    if name not in RADIAL + ODD + ["gabor"] * (not dtype.is_complex):
        return torch.ones(n, dtype=dtype)
    if name == "split_sigmoid" and not biased:
        return torch.ones(n, dtype=dtype)
    if name == "tanh" or not dtype.is_complex:
        return torch.tensor([1, -1], dtype=dtype)[torch.randint(2, (n,))]
    if name in QUARTER_TURNS:
        return torch.tensor([1, 1j, -1, -1j], dtype=dtype)[torch.randint(4, (n,))]
    return torch.randn(n, dtype=dtype).sgn()


@torch.no_grad()
def _move_layer(layer, after, real_input):
    name = "identity" if layer.activation is None else layer.activation.name
    n, dtype, biased = len(layer.weight), layer.weight.dtype, layer.bias is not None
    bias = layer.bias if biased else torch.zeros(n, dtype=dtype)
    turns = _turns("identity" if after is None and name in ODD else name, n, dtype, biased)
    scales = torch.ones(n, dtype=dtype.to_real())
    if after is not None and name in DEGREE:
        count = layer.activation.bias.numel() if name == "modrelu" else n
        scales = scales * (2 * torch.rand(count, dtype=scales.dtype) - 1).exp()
        if name == "modrelu":
            layer.activation.bias *= scales[:count]
    if name in RADIAL and real_input and dtype.is_complex:
        chosen = torch.rand(n) < 0.5
        layer.weight[chosen], bias[chosen] = layer.weight[chosen].conj(), bias[chosen].conj()
    layer.weight *= (turns * scales)[:, None]
    bias *= turns * scales
    if name == "tanh" and dtype.is_complex:
        bias += 1j * math.pi * torch.randint(-2, 3, (n,)).to(dtype)
    if name == "real" and dtype.is_complex:
        bias += 1j * torch.randn(n)
        layer.weight += 1j * real_input * torch.randn(layer.weight.shape)
    if after is None:
        return
    if name == "split_sigmoid" and biased:
        after.bias += after.weight @ ((0.5 + 0.5j if dtype.is_complex else 0.5) * (1 - 1 / turns))
    after.weight /= scales ** DEGREE.get(name, 0) * (turns if name in ODD else 1)
    _pick(layer, after, torch.randperm(n))


def _pick(layer, after, units):
    put(layer, weight=layer.weight[units])
    put(after, weight=after.weight[:, units])
    layer.out_features = after.in_features = len(units)
    if layer.bias is not None:
        put(layer, bias=layer.bias[units])
    if isinstance(layer.activation, ck.nn.ModReLU) and layer.activation.num_features > 1:
        put(layer.activation, bias=layer.activation.bias[units])
        layer.activation.num_features = len(units)


def moved(model, seed=1):
    """A copy, moved by a random member of its whole symmetry group."""
    torch.manual_seed(seed)
    model = copy.deepcopy(model)
    real_input = model.encoding is not None and not model.encoding.shift.is_complex()
    for layer, after in zip(model.layers, [*model.layers[1:], None], strict=True):
        _move_layer(layer, after, real_input)
        real_input = after is not None and layer.activation.name in RADIAL
    return model


@torch.no_grad()
def padded(model, seed=2):
    """A copy whose hidden layers gain a duplicate, a dead unit, a pair that cancels and, where
    there are biases, a constant."""
    torch.manual_seed(seed)
    model = copy.deepcopy(model)
    for layer, after in zip(model.layers, model.layers[1:], strict=False):
        n, biased = len(layer.weight), layer.bias is not None
        _pick(layer, after, torch.tensor([*range(n), *[0] * (4 + biased)]))
        after.weight[:, n:] = torch.randn_like(after.weight[:, n:]) / 2
        after.weight[:, 0] -= after.weight[:, n]
        layer.weight[n + 1 : n + 3] = torch.randn_like(layer.weight[:2]) / 4
        after.weight[:, n + 1] = 0
        layer.weight[n + 3], after.weight[:, n + 3] = layer.weight[n + 2], -after.weight[:, n + 2]
        if biased:
            layer.weight[-1] = 0
            value = layer(torch.zeros_like(layer.weight[0]))[-1]
            after.bias -= after.weight[:, -1] * value
    return model


@torch.no_grad()
def outputs(model):
    """On fixed raw samples, in the order of the label names where there are any."""
    dtype, encoding = model.layers[0].weight.dtype, model.encoding
    generator = torch.Generator().manual_seed(9)
    if encoding is None:
        return model(torch.randn(40, model.sizes[0], dtype=dtype, generator=generator) / 2)
    x = torch.randn(40, len(encoding.shift), dtype=encoding.shift.dtype, generator=generator)
    order = sorted(range(len(encoding.labels)), key=encoding.labels.__getitem__)
    return model(encoding.inputs(x, dtype))[:, order]


def assert_same_function(a, b):
    expected = outputs(b)
    limit = 10 * precision(a) * expected.abs().max().item()
    torch.testing.assert_close(outputs(a), expected, rtol=0, atol=limit)


def assert_same_weights(a, b, *, exactly=False):
    assert a.sizes == b.sizes
    limit = 0 if exactly else precision(a)
    torch.testing.assert_close(a.state_dict(), b.state_dict(), rtol=limit, atol=limit)
