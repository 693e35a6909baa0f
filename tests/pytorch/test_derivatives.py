"""Higher derivatives and torch.func on the kernels, against the reference in complex128."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

import cplx_kernels as ck
from cplx_kernels._ops.activation.fusion import apply_plainly
from cplx_kernels._ops.activation.transforms import SMOOTH
from cplx_kernels._ops.product import definition
from cplx_kernels._runtime import backends
from cplx_kernels.nn.activations import as_module
from tests.oracle import EVERY_ACTIVATION, activation_for, assert_close, operands, randn, widen

ops = torch.ops.cplx_kernels


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops.append(op.overloadpacket)
        return op(*args, **(kwargs or {}))


def dot(a, b):
    return (a * b.conj()).real.sum()


def derivatives(function, z, directions):
    """The gradient of a form of the output, that of a form of this gradient, and so on."""
    found, value = [], function(z)
    for direction in directions:
        (value,) = torch.autograd.grad(dot(value, direction), z, create_graph=True)
        found.append(value)
        value = value + z * value  # so that every slot of the next derivative depends on z
    return found


@pytest.mark.parametrize("name", sorted(SMOOTH))
def test_five_orders_on_and_off_the_axes(hardware, name):
    z = 0.3 * randn(3, 47, device=hardware)
    z[0, :4] = torch.tensor([0, 0.3, 0.3j, complex(-0.0, -0.0)])
    z, directions = z.mT.requires_grad_(), randn(5, 47, 3, device=hardware)
    module = as_module(activation_for(name))
    if ck.backend_for(z) != backends.cpu_backends()[0]:
        directions = directions[:3]  # Deeper orders are the same torch ops on every back end.
    found = derivatives(module, z, directions)
    right = derivatives(lambda z: apply_plainly(z, module), widen(z), widen(directions))
    for a, b in zip(found, right, strict=True):
        assert_close(a, b, 4e-6)


@pytest.mark.parametrize("name", sorted(SMOOTH))
def test_derivatives_of_the_pullback_by_differences(name):
    module = as_module(activation_for(name))
    z = widen(0.4 * randn(2)).requires_grad_()
    grad = torch.randn_like(module(z)).requires_grad_()

    def pullback(z, grad):
        return torch.autograd.grad(module(z), z, grad, create_graph=True)[0]

    assert gradcheck(pullback, (z, grad), check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(pullback, (z, grad), fast_mode=True)
    assert gradcheck(module, z, check_forward_ad=True, check_batched_forward_grad=True)


@pytest.mark.parametrize("name", sorted(SMOOTH - {"sin", "abs2"}))
def test_far_out_the_derivatives_stay_finite(hardware, name):
    z = torch.tensor([1e4 + 1j, -1e15 + 1j, 1e25 - 1j], device=hardware, requires_grad=True)
    value = as_module(activation_for(name))(z)
    for _ in range(2):
        (value,) = torch.autograd.grad(value, z, torch.ones_like(value), create_graph=True)
        assert value.isfinite().all()


def laplacian_by_autograd(f, x):
    (slope,) = torch.autograd.grad(f(x).sum(), x, create_graph=True)
    return sum(
        torch.autograd.grad(slope[:, i].sum(), x, create_graph=True)[0][:, i] for i in range(2)
    )


def laplacian_by_jvp(f, x):
    def along(f, axis):
        return lambda x: func.jvp(f, (x,), (axis.expand_as(x).contiguous(),))[1]

    return sum(along(along(f, axis), axis)(x) for axis in torch.eye(2).to(x))


def laplacian_by(outer, inner):
    return lambda f, x: func.vmap(outer(inner(f)))(x).diagonal(0, 1, 2).sum(1)


LAPLACIANS = {
    "autograd": laplacian_by_autograd,
    "jvp-jvp": laplacian_by_jvp,
    "fwd-rev": laplacian_by(func.jacfwd, func.jacrev),
    "rev-fwd": laplacian_by(func.jacrev, func.jacfwd),
    "fwd-fwd": laplacian_by(func.jacfwd, func.jacfwd),
    "rev-rev": laplacian_by(func.jacrev, func.jacrev),
}


def pinn_step(linear, laplacian, x, w1, b1, w2, activation):
    def f(x):
        hidden = linear(x, w1, b1, activation)
        return linear(linear(hidden, w2, None, activation), w2[:1], None, "real").squeeze(-1)

    value = laplacian(f, x)
    return value, *torch.autograd.grad(value.square().sum(), (w1, b1, w2))


@pytest.mark.parametrize("name", ["tanh", "gaussian", "cardioid"])
@pytest.mark.parametrize("way", LAPLACIANS)
def test_training_on_a_laplacian(way, name):
    arguments = *operands(9, 2, 17, real="x"), operands(1, 17, 17)[1]
    activation, limit = activation_for(name), 1e-5
    if name == "cardioid":  # Its third derivative grows as 1 / |z|^2, and magnifies z's rounding.
        arguments, limit = [widen(argument) for argument in arguments], 1e-12
    found = pinn_step(ck.linear, LAPLACIANS[way], *arguments, activation)
    wide = map(widen, arguments)
    right = pinn_step(ck.reference.linear, laplacian_by_autograd, *wide, activation)
    for a, b in zip(found, right, strict=True):
        assert_close(a, b, limit)


@pytest.mark.parametrize("way", LAPLACIANS)
def test_a_laplacians_training_step_stays_on_the_kernels(way):
    arguments = *operands(9, 2, 17, real="x"), operands(1, 17, 17)[1]
    with Calls() as calls:
        pinn_step(ck.linear, LAPLACIANS[way], *arguments, "tanh")
    aten = torch.ops.aten
    assert {ops._product, ops._pullback_derivative} <= set(calls.ops)
    assert not {
        aten.mm,
        aten.bmm,
        aten.addmm,
        aten.tanh,
        aten.conj_physical,
        aten._conj_physical,
    } & set(calls.ops)


PRODUCTS = {
    "linear": (ck.linear, ck.reference.linear, (2, 3, 5), (4, 5), (4,)),
    "grouped": (ck.grouped_linear, definition.grouped_linear, (3, 2, 5), (2, 4, 5), (2, 4)),
    "matmul": (ck.matmul, ck.reference.matmul, (2, 1, 3, 5), (3, 5, 4), (3, 1, 4)),
    "vectors": (ck.matmul, ck.reference.matmul, (5,), (5,), (1,)),
    "modewise": (ck.modewise_linear, ck.reference.modewise_linear, (2, 5, 3), (5, 4, 3)),
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize(
    ("dims", "real"), [((0, None, None), 0), ((None, -1, None), 1), ((-1, 0, 0), None)], ids=str
)
def test_vmap_with_gradients_and_tangents(name, dims, real):
    ours, theirs, *shapes = PRODUCTS[name]
    dims, more = dims[: len(shapes)], ["tanh"] * (len(shapes) - 2)
    arguments = [
        0.3 * randn(*[3] * (dim == 0), *shape, *[3] * (dim == -1), real=i == real)
        for i, (shape, dim) in enumerate(zip(shapes, dims, strict=True))
    ]
    tangents = [torch.randn_like(argument) for argument in arguments]

    def everything(function, arguments, tangents):
        def each(*given):
            return function(*given, *more)

        def loss(f):
            return func.grad(lambda *given: dot(f(*given), f(*given) + 1j), tuple(range(len(dims))))

        batched = func.vmap(each, dims)
        return (
            *func.jvp(batched, tuple(arguments), tuple(tangents)),
            *loss(batched)(*arguments),
            *func.vmap(loss(each), dims)(*arguments),
        )

    right = everything(theirs, [*map(widen, arguments)], [*map(widen, tangents)])
    for a, b in zip(everything(ours, arguments, tangents), right, strict=True):
        assert_close(a, b, 4e-6)


def test_per_sample_gradients_on_every_back_end(backend):
    def gradients(linear, x, weight):
        return func.vmap(func.grad(lambda w, x: linear(x, w, None, "abs2").sum()), (None, 0))(
            weight, x
        )

    x, weight, _ = operands(3, 5, 4, backend)
    right = gradients(ck.reference.linear, widen(x), widen(weight))
    assert_close(gradients(ck.linear, x, weight), right)


@pytest.mark.parametrize("dims", [(0, None), (None, 0), (0, 0)], ids=str)
def test_vmap_is_one_product(dims):
    x, weight = (randn(*[6] * (dim == 0), 4, 5) for dim in dims)
    with Calls() as calls:
        func.vmap(ck.linear, dims)(x, weight)
    assert calls.ops.count(ops._product) == 1


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
def test_a_dual_tensor_through_every_activation(name):
    (x, weight, bias), activation = operands(9, 5, 7), activation_for(name, 7)
    tangent = torch.randn_like(x)

    def push(linear, x, tangent, *rest):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(linear(forward_ad.make_dual(x, tangent), *rest))

    arguments = x, tangent, weight, bias, activation
    right = push(ck.reference.linear, *map(widen, arguments))
    for a, b in zip(push(ck.linear, *arguments), right, strict=True):
        assert_close(a, b, 3e-6)


def test_a_vectorized_hessian_can_be_differentiated():
    def step(linear, x, weight, bias):
        def f(x):
            return linear(x, weight, bias, "tanh").real.square().sum()

        hessian = torch.autograd.functional.hessian(f, x, create_graph=True, vectorize=True)
        return hessian, *torch.autograd.grad(hessian.square().sum(), (weight, bias))

    arguments = operands(2, 3, 4, real="x")
    right = step(ck.reference.linear, *map(widen, arguments))
    for a, b in zip(step(ck.linear, *arguments), right, strict=True):
        assert_close(a, b, 4e-6)


def forward_over_reverse(f, x, tangent, weight):
    with forward_ad.dual_level():
        (slope,) = torch.autograd.grad(f(forward_ad.make_dual(x, tangent)), x, create_graph=True)
        curvature = forward_ad.unpack_dual(slope).tangent
    return curvature, *torch.autograd.grad(dot(curvature, curvature), weight)


def pullback_after_its_transform(f, x, tangent, weight):
    value, pull = func.vjp(f, x)
    (slopes,) = func.vmap(pull)(torch.stack([value, 2 * value]))
    return slopes, *torch.autograd.grad(dot(slopes, tangent), weight)


def constant_of_an_inner_transform(f, x, tangent, weight):
    def inner(x):
        return func.grad(lambda scale: scale * scale * f(x) + f(x * scale))(f(tangent))

    return func.grad(inner)(x), func.jvp(inner, (x,), (tangent,))[1]


def partly_without_gradients(f, x, tangent, weight):
    return [func.grad(lambda x: torch.no_grad()(f)(x) * f(x))(x)]


@pytest.mark.parametrize(
    "way",
    [
        forward_over_reverse,
        pullback_after_its_transform,
        constant_of_an_inner_transform,
        partly_without_gradients,
    ],
)
def test_mixtures_of_modes(way):
    def run(matmul, x, weight, tangent):
        def f(x):
            y = matmul(matmul(x, weight, None, "tanh"), weight).mul_(2)
            return dot(y, y + 1)

        return way(f, x, tangent, weight)

    x, weight = (0.3 * randn(2, 4, 4)).requires_grad_(), (0.3 * randn(2, 4, 4)).requires_grad_()
    arguments = x, weight, 0.3 * randn(2, 4, 4)
    right = run(ck.reference.matmul, *map(widen, arguments))
    for a, b in zip(run(ck.matmul, *arguments), right, strict=True):
        assert_close(a, b, 4e-6)


def test_functionalize_and_linearize():
    x, weight, bias = (t.detach() for t in operands(4, 5, 3))

    def f(x):
        return ck.linear(x, weight, bias, "tanh")

    assert_close(func.functionalize(f)(x), f(x))
    assert_close(func.linearize(f, x)[1](x), func.jvp(f, (x,), (x,))[1])


def test_bad_shapes_are_explained_under_a_transform():
    with pytest.raises(RuntimeError, match=r"x has shape \[5\] and weight has shape \[3, 4\]"):
        func.vmap(ck.linear, (0, None))(randn(2, 5), randn(3, 4))


def test_the_op_itself():
    z, op = randn(3, 4), ops._pullback_derivative.default
    torch.library.opcheck(op, (z.mT, [randn(4, 3), randn(4, 3).conj()], 1, "gaussian", []))
    for arguments, message in [
        (([z], 0, "relu"), "no derivatives on the kernels"),
        (([z] * 4, 0, "tanh"), "no pass with 5 slots"),
        (([z], 2, "tanh"), "of which 2 is open"),
        (([z[0]], 0, "tanh"), r"a slot has shape \[4\]"),
        (([z.cdouble()], 0, "tanh"), "the same width"),
    ]:
        with pytest.raises((RuntimeError, ValueError), match=message):
            op(z, *arguments, [])
