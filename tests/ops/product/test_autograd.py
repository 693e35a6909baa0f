"""The C++ autograd functions: higher orders, what they save and skip, and torch's own checks."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

import cplx_kernels as ck
from cplx_kernels._ops.activation.fusion import unpack
from cplx_kernels.nn.activations import as_module
from tests.oracle import (
    EVERY_ACTIVATION,
    activation_for,
    assert_close,
    assert_matches,
    operands,
    randn,
    widen,
)

ops = torch.ops.cplx_kernels


def double(*shape, real=False):
    return widen(0.5 * randn(*shape, real=real)).requires_grad_()


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
def test_gradcheck(name):
    name, constants, parameter = unpack(widen(activation_for(name, 2)))
    inputs = double(3, 2), double(2, 2), double(2), parameter

    def function(x, weight, bias, parameter):
        return ops.linear(x, weight, bias, name, constants, parameter)

    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
def test_differentiable_backward_equals_the_fused_one(name):
    inputs = double(9, 5), double(7, 5), double(7)
    activation = as_module(widen(activation_for(name, 7)))
    y = ck.linear(*inputs, activation)
    inputs = *inputs, *activation.parameters()
    grad = torch.randn_like(y)
    fused = torch.autograd.grad(y, inputs, grad, retain_graph=True)
    for a, b in zip(torch.autograd.grad(y, inputs, grad, create_graph=True), fused, strict=True):
        assert_close(a, b, 1e-14)


@pytest.mark.parametrize("real", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w: ck.linear(x, w, None, "real"), [(2, 3), (2, 3)]),
        (lambda x, w: ck.matmul(x, w, None, "gelu"), [(2, 1, 2), (1, 2, 2)]),
        (lambda x, w: ck.grouped_linear(x, w, None, "abs2"), [(2, 2, 2), (2, 1, 2)]),
        (ck.modewise_linear, [(1, 2, 2), (2, 2, 2)]),
    ],
)
def test_gradcheck_of_every_product(function, shapes, real):
    inputs = [double(*shape, real=r) for shape, r in zip(shapes, real, strict=True)]
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


def penalty(function):
    """The squared norm of the first gradients, whose own gradients are of second order."""

    def penalised(*arguments):
        loss = function(*arguments).real.square().sum()
        grads = torch.autograd.grad(loss, arguments[:2], create_graph=True)
        return sum(grad.abs().square().sum() for grad in grads)

    return penalised


@pytest.mark.parametrize("name", ["relu", "tanh", "abs", "modrelu", "gabor"])
def test_second_order_on_the_kernels(kernel, name):
    arguments = *operands(17, 16, 18, kernel), activation_for(name, 18, kernel)
    assert_matches(penalty(ck.linear), penalty(ck.reference.linear), *arguments, limit=1e-5)


def test_second_order_of_modewise(kernel):
    x, weight = (randn(*s, device=kernel).requires_grad_() for s in ((2, 3, 5), (3, 4, 5)))
    assert_matches(penalty(ck.modewise_linear), penalty(ck.reference.modewise_linear), x, weight)


def test_second_and_third_derivative_in_closed_form(backend):
    weight = torch.tensor([[1 + 2j]], device=backend)
    s = torch.full((17, 1), 0.3, device=backend, requires_grad=True)
    derivatives = [ck.linear(s, weight, None, "tanh")]
    for _ in range(3):
        parts = derivatives[-1].real, derivatives[-1].imag
        grads = [torch.autograd.grad(part.sum(), s, create_graph=True)[0] for part in parts]
        derivatives.append(torch.complex(*grads))
    t = torch.tanh(torch.full((17, 1), 0.3 + 0.6j, dtype=torch.complex128))
    assert_close(derivatives[2], torch.full((17, 1), 8.85398 - 3.22409j))
    assert_close(derivatives[3], (1 + 2j) ** 3 * (1 - t * t) * (6 * t * t - 2))


@pytest.mark.parametrize("name", [None, "relu", "abs"])
def test_backward_twice_changes_no_input(backend, name):
    arguments = operands(20, 18, 17, backend)
    y = ck.linear(*arguments, name)
    grad = torch.randn_like(y)
    before = [t.detach().clone() for t in (*arguments, grad, y)]
    y.backward(grad, retain_graph=True)
    once = [t.grad.clone() for t in arguments]
    y.backward(grad)
    assert all(map(torch.equal, before, (*arguments, grad, y)))
    assert all(torch.equal(t.grad, 2 * g) for t, g in zip(arguments, once, strict=True))


@pytest.mark.parametrize("leading", [(4,), (2, 4)])
def test_output_can_be_edited_in_place(backend, leading):
    _, weight, bias = operands(1, 5, 3, backend)
    x = randn(*leading, 5, device=backend)
    assert_matches(
        lambda *a: ck.linear(*a).mul_(2), lambda *a: 2 * ck.reference.linear(*a), x, weight, bias
    )


def test_editing_an_output_that_backward_needs_is_noticed(kernel):
    y = ck.linear(*operands(4, 5, 3, kernel), "tanh").mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.real.sum().backward()


@pytest.mark.parametrize("name", [None, "tanh"])
def test_adam_steps_after_a_conjugated_gradient(backend, name):
    layer = ck.nn.Linear(4, 3, device=backend, activation=name)
    before = layer.weight.detach().clone()
    layer(randn(1, 4, device=backend).conj()).backward(randn(1, 3, device=backend).conj())
    torch.optim.Adam(layer.parameters(), lr=0.1).step()
    assert_close(torch.view_as_real(layer.weight - before).abs(), torch.full((3, 4, 2), 0.1), 1e-4)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.namespace == "cplx_kernels":
            self.calls.append((func.overloadpacket, result))
        return result


@pytest.mark.parametrize(
    ("name", "wanted", "saved", "products"),
    [
        (None, "x", {"weight"}, 1),
        (None, "weight", {"x"}, 1),
        (None, "bias", set(), 0),
        ("relu", "weight", {"x", "y"}, 1),
        ("abs", "x weight", {"x", "weight", "z"}, 2),
    ],
)
def test_saves_and_computes_only_what_is_needed(name, wanted, saved, products):
    tensors = dict(zip(("x", "weight", "bias"), operands(4, 5, 3), strict=True))
    for key, tensor in tensors.items():
        tensor.requires_grad_(key in wanted.split())
    pointers = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: pointers.append(t.data_ptr()) or t, lambda t: t
    ):
        y = ck.linear(*tensors.values(), name)
    names = {tensor.data_ptr(): key for key, tensor in {**tensors, "y": y}.items()}
    assert {names.get(pointer, "z") for pointer in pointers} == saved
    with Recorder() as recorder:
        y.backward(torch.ones_like(y))
    assert [op for op, _ in recorder.calls].count(ops._product) == products


def test_inference_writes_no_pre_activation():
    with torch.no_grad(), Recorder() as recorder:
        ck.linear(*operands(4, 5, 3), "abs")
    ((_, (y, z)),) = recorder.calls
    assert (y.shape, z.numel()) == ((4, 3), 0)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_conjugates_survive_a_dispatch_mode(kernel, dtype):
    x, weight, bias = (t.to(dtype) for t in operands(6, 5, 7, kernel))
    with Recorder():
        assert_matches(ck.linear, ck.reference.linear, x.conj(), weight, bias, "cardioid")


@pytest.mark.parametrize("name", ["identity", "relu", "abs", "modrelu"])
def test_opcheck_of_the_fused_products(name):
    x, weight, bias = operands(6, 5, 7)
    activation = unpack(activation_for(name, 7))
    torch.library.opcheck(ops.linear.default, (x, weight, bias, *activation))
    x, weight = (randn(*s).requires_grad_() for s in ((6, 2, 5), (2, 7, 5)))
    torch.library.opcheck(ops.grouped_linear.default, (x, weight, None, *activation))


def test_opcheck_of_the_other_ops(kernel):
    a, b = (randn(*s, device=kernel).requires_grad_() for s in ((2, 3, 4), (3, 4, 4)))
    calls = {
        ops.matmul: (a[0], b),
        ops.modewise_linear: (a, b),
        ops._modewise: (a, b, "highest", True, False, True),
        ops._product: (a, b[:2], None, None, "gelu", [], "highest", False, True, True, True),
        ops._activation_backward: (a.detach(), a.detach(), None, "tanh", [], True, True, False),
    }
    for op, arguments in calls.items():
        torch.library.opcheck(op.default, arguments)
