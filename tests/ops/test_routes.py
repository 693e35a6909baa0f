"""Every op gives the same result on every route. A public op with no row here fails a test."""

import inspect
from functools import partial

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

import cplx_kernels as ck
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime import backends
from tests.oracle import assert_close, randn, widen

F = ck.nn.functional
LIMIT = 1e-5


def real(*shape):
    return 0.2 * torch.randn(shape) + (torch.eye(2) if shape[-2:] == (2, 2) else 0)


def scaled(*shape):
    return 0.3 * randn(*shape)


def with_axes(axes):
    """The rows of the ops that come in one, two and three dimensions."""

    def op(name, **options):
        return f"{name}{axes}d", partial(getattr(F, f"{name}{axes}d"), **options)

    def image(n):
        return randn(n, 4, *[(150,), (13, 12), (5, 6, 5)][axes - 1])

    def layer(*channels, bias):
        return lambda n: [image(n), scaled(*channels, *[2] * axes), randn(bias)]

    def alone(n):
        return [image(n)]

    rows = [
        (*op("conv", padding=1, groups=2, activation="split_tanh"), layer(6, 2, bias=6)),
        (*op("conv_transpose", stride=2), layer(4, 1, bias=1)),
        (*op("max_pool", kernel_size=3, stride=2, padding=1), alone),
        (*op("avg_pool", kernel_size=3, stride=2, padding=1), alone),
        (*op("adaptive_avg_pool", output_size=2), alone),
    ]
    return {name: row for name, *row in rows}


def norm_operands(n, features=4):
    return [randn(n, 4, 10, 15) + 1, real(features, 2, 2), randn(features)]


def running(x):
    variance = torch.tensor([[2.0, 0.5], [0.5, 1.0]], dtype=x.abs().dtype).expand(4, 2, 2)
    return torch.full((4,), 1j, dtype=x.dtype), variance


#: Each op as a function of tensors alone, and those tensors for a batch of n. What follows a comma
#: in a name tells rows of one op apart.
OPS = {
    "linear": (
        partial(ck.linear, activation="gelu"),
        lambda n: [randn(n, 50, 9), scaled(11, 9), randn(11)],
    ),
    "linear, one output": (ck.linear, lambda n: [randn(n, 600, 8), scaled(1, 8), randn(1)]),
    "linear, real": (
        partial(ck.linear, activation="real"),
        lambda n: [real(n, 9, 5), scaled(100, 5), randn(100)],
    ),
    "grouped_linear": (
        ck.grouped_linear,
        lambda n: [randn(n, 40, 3, 5), randn(3, 6, 5), randn(3, 6)],
    ),
    "matmul": (ck.matmul, lambda n: [randn(n, 20, 30), randn(n, 30, 25), randn(25)]),
    "modewise_linear": (ck.modewise_linear, lambda n: [randn(n, 5, 9, 11), randn(5, 6, 9, 11)]),
    "einsum": (partial(ck.einsum, "bix,io->box"), lambda n: [randn(n, 5, 19), randn(5, 6)]),
    **with_axes(1),
    **with_axes(2),
    **with_axes(3),
    "conv2d, shortcut": (
        partial(ck.conv2d, stride=2),
        lambda n: [randn(n, 1, 8, 8), randn(8, 1, 1, 1)],
    ),
    "conv2d, one output": (
        ck.conv2d,
        lambda n: [randn(n, 8, 27, 27), scaled(1, 8, 3, 3), randn(1)],
    ),
    "conv2d, real input": (ck.conv2d, lambda n: [real(n, 3, 9, 9), randn(5, 3, 2, 3)]),
    "conv2d, real weight, channels last": (
        partial(ck.conv2d, padding="same"),
        lambda n: [randn(n, 9, 9, 3).movedim(-1, 1), real(5, 3, 2, 3)],
    ),
    "batch_norm": (
        lambda x, w, b: ck.batch_norm(x, None, None, w, b, True, activation="gelu"),
        norm_operands,
    ),
    "batch_norm, evaluation": (lambda x, w, b: ck.batch_norm(x, *running(x), w, b), norm_operands),
    "batch_norm, learnt activation": (
        lambda x, bias: ck.batch_norm(
            x, None, None, training=True, activation=Formula("modrelu", (), bias - 1)
        ),
        lambda n: [randn(n, 4, 150), real(4)],
    ),
    "group_norm": (lambda x, w, b: ck.group_norm(x, 2, w, b), norm_operands),
    "group_norm, split": (
        lambda x: ck.group_norm(x, 2, whiten=False),
        lambda n: [randn(n, 4, 150)],
    ),
    "instance_norm": (lambda x, w, b: F.instance_norm(x, None, None, w, b), norm_operands),
    "layer_norm": (
        lambda x, w, b: ck.layer_norm(x, [15], w, b),
        partial(norm_operands, features=15),
    ),
    "rms_norm": (lambda x, w: ck.rms_norm(x, [15], w), lambda n: [randn(n, 40, 15), randn(15)]),
    "max_pool1d, modulus 1": (
        partial(ck.max_pool1d, kernel_size=4),
        lambda n: [torch.tensor([1, -1 + 1e-5j, 0.5, 1j]).repeat(n, 4, 40)],
    ),
    "interpolate": (
        partial(ck.interpolate, scale_factor=2, mode="bilinear"),
        lambda n: [randn(n, 3, 7, 8)],
    ),
    "scaled_dot_product_attention": (
        ck.scaled_dot_product_attention,
        lambda n: list(randn(3, n, 20, 6)),
    ),
    "linear_recurrence": (
        ck.linear_recurrence,
        lambda n: [scaled(12), randn(n, 50, 12), randn(n, 12)],
    ),
    "linear_recurrence, long": (
        partial(ck.linear_recurrence, dim=0, reverse=True),
        lambda n: [scaled(600 * n), randn(600 * n)],
    ),
    "linear_recurrence, one factor": (
        ck.linear_recurrence,
        lambda n: [scaled(1), randn(n, 3, 600)],
    ),
    "embedding": (
        lambda w: F.embedding(torch.tensor([[2, 0, 2]]), w),
        lambda n: [randn(3, 600 * n)],
    ),
    "mse_loss": (partial(F.mse_loss, reduction="none"), lambda n: [randn(n, 9), real(n, 9)]),
    **{name: (getattr(F, name), lambda n: [scaled(n, 4, 150)]) for name in ACTIVATIONS},
    "gabor": (partial(F.gabor, omega=2.0, scale=1.5), lambda n: [scaled(n, 4, 150)]),
    "modrelu": (partial(F.modrelu, dim=1), lambda n: [randn(n, 100, 6), -torch.rand(100)]),
    "prelu": (F.prelu, lambda n: [randn(n, 4, 150), randn(4)]),
}
#: Torch's kernels compute these, and may round differently on more threads.
TORCHS = (
    "avg_pool",
    "adaptive_avg_pool",
    "interpolate",
    "scaled_dot_product",
    "mse_loss",
    "embedding",
)


def test_every_public_op_has_a_row():
    ours = [getattr(module, name) for module in (ck, F) for name in module.__all__]
    functions = {f.__name__ for f in ours if inspect.isfunction(f) and "._ops." in f.__module__}
    assert functions <= {name.split(",")[0] for name in OPS}


def differentiated(function, tensors, grad):
    leaves = [t.detach().requires_grad_() for t in tensors]
    y = function(*leaves)
    return [y, *torch.autograd.grad(y, leaves, grad)]


def case(name, batch=2):
    """The function, its operands, a gradient, and the results of plain torch in complex128."""
    function, tensors = OPS[name][0], OPS[name][1](batch)
    grad = torch.randn_like(function(*tensors))
    # Double precision would tell moduli apart that are ties in single precision.
    wide = (lambda t: t) if "modulus 1" in name else widen
    with backends.forced("reference"):
        return function, tensors, grad, differentiated(function, map(wide, tensors), wide(grad))


def assert_all_close(found, right):
    for a, b in zip(found, right, strict=True):
        assert_close(a, b, LIMIT)


@pytest.mark.parametrize("name", OPS)
def test_each_instruction_set_and_plain_torch(name):
    function, tensors, grad, right = case(name)
    for backend in [*backends.cpu_backends(), "reference"]:
        with backends.forced(backend):
            assert_all_close(differentiated(function, tensors, grad), right)


@pytest.mark.parametrize("backend", [backends.cpu_backends()[0], "reference"])
@pytest.mark.parametrize("name", OPS)
def test_function_transforms(name, backend):
    function, tensors, grad, right = case(name)

    def both(grad, *tensors):
        y, pull = func.vjp(function, *tensors)
        return y, *pull(grad)

    with backends.forced(backend), sdpa_kernel(SDPBackend.MATH):
        assert_all_close(both(grad, *tensors), right)
        # A batch of the first operand alone, as for per-sample gradients, and then of the last.
        for index in {0, len(tensors) - 1}:
            dims = [0 if i == index else None for i in range(len(tensors))]
            batch = [
                t if d is None else torch.stack([0.5 * t, t])
                for t, d in zip(tensors, dims, strict=True)
            ]
            found = func.vmap(both, (None, *dims))(grad, *batch)
            assert_all_close([each[1] for each in found], right)

        tangents = tuple(torch.randn_like(t) for t in tensors)
        terms = [(g.conj() * t).real for g, t in zip(right[1:], tangents, strict=True)]
        lazy = tuple(t.conj_physical().conj() for t in tensors)
        with forward_ad.dual_level():
            dual = function(*map(forward_ad.make_dual, tensors, tangents))
            pushed = forward_ad.unpack_dual(dual).tangent
        for tangent in pushed, func.jvp(function, lazy, tangents)[1]:
            error = (grad.conj() * widen(tangent)).real.sum() - sum(t.sum() for t in terms)
            assert error.abs() <= 10 * LIMIT * sum(t.square().sum() for t in terms).sqrt()


def test_compile():
    """One graph holds all the ops, since each compilation has a fixed cost."""
    cases = [case(name) for name in OPS]
    functions = [function for function, *_ in cases]
    leaves = [[t.requires_grad_() for t in tensors] for _, tensors, *_ in cases]

    @torch.compile(backend="aot_eager", fullgraph=True)
    def run_all(leaves):
        return [functions[i](*tensors) for i, tensors in enumerate(leaves)]

    outputs = run_all(leaves)
    torch.autograd.backward(outputs, [grad for _, _, grad, _ in cases])
    for y, tensors, (*_, right) in zip(outputs, leaves, cases, strict=True):
        assert_all_close([y, *(t.grad for t in tensors)], right)
    torch.compiler.reset()


@pytest.mark.parametrize("name", OPS)
def test_threads(name, threads):
    function, tensors = OPS[name][0], OPS[name][1](96)
    grad, found = torch.randn_like(function(*tensors)), []
    for count in 1, 3, 16:
        threads(count)
        found.append(differentiated(function, tensors, grad))
    for other in found[1:]:
        if name.startswith(TORCHS):
            assert_all_close(other, found[0])
        else:
            assert all(map(torch.equal, other, found[0]))


@pytest.mark.parametrize("name", [name for name in OPS if "conv" in name or "norm" in name])
def test_convolutions_and_norms_stay_on_the_kernels_under_transforms(name):
    function, (x, *rest), grad, _ = case(name)
    with torch.profiler.profile() as profile:
        func.vmap(lambda x: func.vjp(function, x, *rest)[1](grad))(torch.stack([x, x]))
        func.jvp(function, (x, *rest), (x, *rest))
    names = {event.name for event in profile.events()}
    assert names & {"cplx_kernels::_convolution", "cplx_kernels::_normalize_backward"}
    assert not names & {"aten::convolution", "aten::sqrt"}


@pytest.mark.parametrize(
    "name",
    [
        "conv1d",
        "conv_transpose1d",
        "batch_norm",
        "batch_norm, evaluation",
        "rms_norm",
        "linear_recurrence",
    ],
)
def test_second_derivatives_under_transforms(name):
    function, tensors = OPS[name][0], tuple(map(widen, OPS[name][1](2)))
    tangents, everything = tuple(map(torch.randn_like, tensors)), tuple(range(len(tensors)))
    gradient = func.grad(lambda *given: (function(*given) - 1).abs().pow(3).sum(), everything)
    with backends.forced("reference"):
        right = func.vjp(gradient, *tensors)[1](tangents)
    for found in (
        func.vjp(gradient, *tensors)[1](tangents),
        func.jvp(gradient, tensors, tangents)[1],
    ):
        for a, b in zip(found, right, strict=True):
            assert_close(a, b, 1e-11)


@pytest.mark.parametrize(("inputs", "outputs", "size"), [(1, 8, 8), (1, 16, 64), (3, 16, 64)])
def test_a_resnets_shortcut_under_grad(inputs, outputs, size):
    layer, x = ck.nn.Conv2d(inputs, outputs, 1, stride=2, bias=False), randn(4, inputs, size, size)
    found = func.grad(lambda w: func.functional_call(layer, {"weight": w}, x).real.sum())(
        layer.weight
    )
    right = widen(x)[..., ::2, ::2].sum((0, 2, 3)).conj()
    assert_close(found[:, :, 0, 0], right.expand(outputs, -1), LIMIT)


def test_a_result_can_be_the_input_of_a_compiled_function():
    """Dynamo raises on some complex views of real tensors."""
    x = randn(2, 4, 6, 6).contiguous(memory_format=torch.channels_last)
    results = [function(*make(2)) for function, make in OPS.values()]
    results += [ck.avg_pool2d(x, 2), ck.nn.GRU(6, 3)(x[0].transpose(0, 1))[0]]
    doubled = torch.compile(lambda zs: [2 * z for z in zs], backend="eager")(results)
    assert all(torch.equal(a, 2 * b) for a, b in zip(doubled, results, strict=True))
    torch.compiler.reset()
