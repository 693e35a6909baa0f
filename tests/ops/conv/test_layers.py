"""The modules beside torch's, bad input, and the rest of PyTorch."""

import copy
import io

import pytest
import torch
import torch._dynamo.testing
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.flop_counter import FlopCounterMode

import cplx_kernels as ck
from tests.ops.conv.definitions import exact, operands, ours
from tests.oracle import assert_close, assert_matches, randn, widen

ops = torch.ops.cplx_kernels
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def twins(name, *arguments, **options):
    torch.manual_seed(0)
    theirs = getattr(torch.nn, name)(*arguments, dtype=torch.complex64, **options)
    torch.manual_seed(0)
    return getattr(ck.nn, name)(*arguments, **options), theirs


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_arguments_keys_and_initial_values_are_torchs(kind, axes):
    layer, theirs = twins(f"{kind}{axes}d", 4, 6, 3, 2, 1, 1, 2)
    assert repr(layer) == repr(theirs)
    torch.testing.assert_close(layer.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert not isinstance(layer, type(theirs))
    x = randn(2, 4, *[5] * axes)
    assert_close(layer(x), ck.cast(theirs, torch.complex128)(widen(x)))


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("padding", [(2, 1), "same"])
def test_padding_modes(backend, mode, padding):
    layer, theirs = twins(
        "Conv2d", 3, 4, (4, 2), padding=padding, dilation=(1, 3), padding_mode=mode
    )
    layer.precision, x = "highest", randn(2, 3, 6, 7, device=backend).requires_grad_()
    assert_matches(layer.to(backend).forward, ck.cast(theirs, torch.complex128).forward, x)


def test_output_size():
    layer, theirs = twins("ConvTranspose2d", 3, 4, 3, stride=(2, 3))
    x = randn(2, 3, 4, 5)
    assert_close(layer(x, output_size=(10, 17)), theirs(x, output_size=(10, 17)))
    with pytest.raises(ValueError, match="valid sizes range"):
        layer(x, output_size=(20, 17))


def test_a_users_own_activation_runs_after_the_layer():
    class Square(ck.nn.Activation):
        def forward(self, z):
            return z * z

    layer, x = ck.nn.Conv1d(3, 4, 2, activation=Square()), randn(2, 3, 5)
    assert_close(layer(x), exact(x, layer.weight, layer.bias) ** 2)


X, W, B = randn(2, 4, 5, 6), randn(6, 4, 3, 3), randn(6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ck.conv2d(X[:, :3], W), "needs 4 input channels, not 3"),
        (lambda: ck.conv2d(X[:, :3], W[..., :1, :1]), "needs 4 input channels, not 3"),
        (lambda: ck.conv2d(X, W, groups=2), "with groups=2 that weight needs 8 input channels"),
        (lambda: ck.conv2d(X, W[:, :1], groups=4), "groups=4 must divide"),
        (lambda: ck.conv2d(X, W, groups=0), "groups is 0, but must be between 1"),
        (lambda: ck.conv2d(X, W, B[:4]), r"bias has shape \[4\] .* 6 output channels"),
        (lambda: ck.conv2d(X, W, dilation=3), "kernel spans 7 and the padded input only 5"),
        (lambda: ck.conv2d(X, W, stride=0), "stride is 0, but must be between 1"),
        (lambda: ck.conv2d(X, W, stride=(1, 2, 3)), "must have one value or 2"),
        (lambda: ck.conv2d(X, W, stride=1.5), "stride must be an integer .* got 1.5"),
        (lambda: ck.conv2d(X, W, padding=-1), "padding is -1"),
        (lambda: ck.conv2d(X, W, padding="full"), "must be integers, 'same' or 'valid'"),
        (lambda: ck.conv2d(X, W, padding="same", stride=2), "needs a stride of 1"),
        (lambda: ck.conv2d(X, None, padding="same"), "weight must be a tensor"),
        (lambda: ck.conv2d(X, W[0, 0, 0], padding="same"), "with 2 spatial axes"),
        (lambda: ck.conv1d(X, W), "with 1 spatial axes"),
        (lambda: ck.conv2d(X, W[..., :0]), "no spatial axis may be empty"),
        (lambda: ck.conv2d(X.real, W.real), "both real"),
        (lambda: ck.conv2d(X, W.cdouble()), "must have the same width"),
        (lambda: ck.conv2d(X, W, precision="low"), "unknown precision 'low'"),
        (lambda: ck.conv2d(X, W, activation=ck.nn.ModReLU(5)), r"must have shape \[1\] or \[6\]"),
        (lambda: ck.conv_transpose2d(X, W), "needs 6 input channels, not 4"),
        (lambda: ck.conv_transpose2d(X, W[:4], output_padding=1), "smaller than the stride"),
        (lambda: ck.conv_transpose2d(X, W[:4], padding=4), "a padding of 4 leaves no output"),
        (lambda: ck.conv_transpose2d(X, W[:4], padding="same"), "but must be integers"),
        (lambda: ck.nn.Conv2d(4, 6, 0), "kernel_size is 0"),
        (lambda: ck.nn.Conv2d(4, 6, 3, groups=4), "divisible by groups"),
        (lambda: ck.nn.Conv2d(4, 6, 3, dtype=torch.float32), "but got torch.float32"),
    ],
)
def test_bad_input(backend, call, message):
    with pytest.raises((RuntimeError, ValueError, TypeError), match=message):
        call()


def inner(a=X, b=W, result="narrow", size=(3, 4), window=(1, 1, 0, 0, 1, 1), groups=1, bias=None):
    options = result, size, window, groups, "highest", False, False, False, False
    return ops._convolution(a, b, bias, None, "identity", [], *options)[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"result": "other"},
        {"result": "wide"},
        {"result": "weight"},
        {"result": "weight", "b": X, "bias": B[:4]},
        {"result": "weight", "b": X, "groups": 3},
        {"size": (3,)},
        {"size": (3, -1)},
        {"window": (0, 1, 0, 0, 1, 1)},
        {"window": (1, 1, -1, 0, 1, 1)},
        {"window": (1, 1, 0, 0, 2**62, 1)},
        {"groups": 0},
        {"groups": 2},
        {"bias": B[:4]},
        {"a": X[0]},
    ],
)
def test_the_raw_op_refuses_what_does_not_fit(changes):
    with pytest.raises((RuntimeError, ValueError)):
        inner(**changes)


def test_the_raw_op_takes_any_size_and_reads_zeros_outside_the_image(hardware):
    x, weight = X.to(hardware), W.to(hardware)
    padded = torch.nn.functional.pad(x, (0, 40, 0, 40))
    assert_close(inner(x, weight, size=(9, 40)), exact(padded, weight)[..., :9, :40])
    if hardware.type == "cpu":
        far = 2**31 - 1
        y = inner(size=(2, 2), window=(far, far, far, far, far, far))
        assert_close(y[..., 1, 1], widen(X)[..., 0, 0] @ widen(W)[..., 0, 0].T)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("name", "real"), [("tanh", None), ("abs2", "x"), ("real", "weight")])
def test_gradients_of_second_order(transposed, name, real):
    leaves = [widen(t) for t in operands((1, 2, 4), 2, (2,), "cpu", 2, transposed, real)]

    def function(*arguments):
        return ours(*arguments, name, transposed, stride=2, padding=1, groups=2)

    assert gradcheck(function, leaves)
    assert gradgradcheck(function, leaves)


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        ck.nn.Conv2d(2, 4, (3, 2), padding="same", activation=ck.nn.ModReLU(4, -0.1)),
        ck.nn.Conv2d(4, 6, 3, stride=2, groups=2, activation="relu"),
        ck.nn.Conv2d(6, 3, 1),
        ck.nn.ConvTranspose2d(3, 2, 2, stride=2, activation="abs2"),
    )


def assert_trains_alike(function, parameters, model, x):
    found, expected = function(x), model(x)
    assert_close(found, expected)
    grads = torch.autograd.grad(found.sum(), list(parameters))
    for a, b in zip(grads, torch.autograd.grad(expected.sum(), [*model.parameters()]), strict=True):
        assert_close(a, b)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_one_compiled_graph_serves_every_batch_and_size(memory_format):
    model, counter = network(), torch._dynamo.testing.CompileCounterWithBackend("aot_eager")
    torch._dynamo.reset()
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for shape in ((3, 2, 9, 11), (5, 2, 12, 8)):
        x = randn(*shape).contiguous(memory_format=memory_format)
        assert_trains_alike(compiled, model.parameters(), model, x)
    assert counter.frame_count == 1


def test_compiled_autograd():
    model, x = network(), randn(3, 2, 9, 11)
    expected = torch.autograd.grad(model(x).sum(), [*model.parameters()])
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        model(x).sum().backward()
    for parameter, grad in zip(model.parameters(), expected, strict=True):
        assert_close(parameter.grad, grad)


def test_an_exported_program_is_saved_and_trained():
    model, file = network(), io.BytesIO()
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(model, (randn(3, 2, 9, 11),), dynamic_shapes=shapes)
    torch.export.save(program.run_decompositions({}), file)
    loaded = torch.export.load(file).module()
    parameters = [loaded.get_parameter(name) for name, _ in model.named_parameters()]
    assert_trains_alike(loaded, parameters, model, randn(5, 2, 9, 11))


def test_fx_and_copies():
    model, x = network(), randn(3, 2, 9, 11)
    assert torch.equal(torch.fx.symbolic_trace(model)(x), model(x))
    assert torch.equal(copy.deepcopy(model)(x), model(x))
    assert network().to("meta")(x.to("meta")).shape == (3, 2, 8, 10)


def test_per_sample_gradients_and_tangents():
    model, x = network(), randn(3, 2, 9, 11)

    def loss(parameters, sample):
        return torch.func.functional_call(model, parameters, (sample,)).sum()

    parameters = dict(model.named_parameters())
    grads = torch.func.vmap(torch.func.grad(loss), (None, 0))(parameters, x)
    expected = torch.autograd.grad(model(x[1]).sum(), [*parameters.values()])
    for found, grad in zip(grads.values(), expected, strict=True):
        assert_close(found[1], grad)
    direction = torch.randn_like(x)
    _, tangent = torch.func.jvp(lambda x: model(x).sum(), (x,), (direction,))
    (dx,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x)
    assert_close(tangent, (dx.conj() * direction).real.sum(), 1e-5)


@pytest.mark.parametrize("name", ["Conv2d", "ConvTranspose2d"])
def test_flops_are_counted_as_for_torchs_layer(name):
    counts = []
    for layer in twins(name, 4, 6, (3, 2), stride=2):
        with FlopCounterMode(display=False) as counter:
            layer(X)
        counts.append(counter.get_total_flops())
    with FlopCounterMode(display=False) as counter:
        twins(name, 4, 6, (3, 2), stride=2)[0](X.clone().requires_grad_()).abs().sum().backward()
    assert counts[0] == counts[1] == counter.get_total_flops() // 3 > 0


def test_opcheck():
    x, weight, bias = operands((2, 4, 5, 6), 6, (3, 2), last=True)
    options = [2, 1, 1, 0, 1, 2], [0, 1], 1, False, None
    torch.library.opcheck(ops.convolution.default, (x, weight, bias, "gelu", [], None, *options))
