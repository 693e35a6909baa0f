"""Values and gradients of the convolutions on every back end, against torch's in complex128."""

import pytest
import torch
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime import backends
from tests.ops.conv.definitions import LAST, channels_last, check, exact, operands, ours
from tests.ops.conv.routes import ROUTES, taking
from tests.oracle import activation_for, assert_close, randn, widen

both_formats = pytest.mark.parametrize("last", [False, True], ids=["first", "last"])
both_directions = pytest.mark.parametrize("transposed", [False, True], ids=["conv", "transposed"])
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def test_by_hand(backend):
    x = torch.tensor([[[1 + 2j, 3 - 1j, 1j]]], device=backend)
    weight, bias = torch.tensor([[[2 - 1j, 1j]]]).to(backend), torch.tensor([-8 + 0.5j]).to(backend)
    assert ck.conv1d(x, weight, bias).tolist() == [[[-3 + 6.5j, -4 - 4.5j]]]
    assert ck.conv1d(x, weight, bias, activation="relu").tolist() == [[[6.5j, 0]]]
    expected = [[[4 + 3j, -2 + 1j, 0, 5 - 5j, 1 + 3j, 0, 1 + 2j, -1]]]
    assert ck.conv_transpose1d(x, weight, stride=3).tolist() == expected


@pytest.mark.parametrize("name", ACTIVATIONS)
@both_formats
def test_activations(backend, name, last):
    arguments = operands((2, 3, 4, 5), 5, (3, 2), backend, last=last)
    check(*arguments, activation_for(name, 5, backend), limit=3e-6, padding=1)


@pytest.mark.parametrize("real", ["x", "weight"])
@pytest.mark.parametrize(("channels", "name"), [(1, "tanh"), (9, None), (9, "real")])
@both_formats
@both_directions
def test_one_real_operand(backend, real, channels, name, last, transposed):
    arguments = operands((2, channels, 5, 6), 7, (3, 3), backend, 1, transposed, real, last)
    check(*arguments, name, transposed=transposed, stride=(1, 2))


#: Input, outputs, kernel and options, for each way in which the direct route cuts its work.
LAYERS = {
    "several depth blocks": ((2, 50, 9, 21), 29, (3, 3), {"padding": 1}),
    "several row tasks": ((1, 5, 20, 40), 300, (2, 2), {}),
    "several blocks a line": ((1, 6, 3, 2500), 13, (2, 5), {"padding": (0, 2)}),
    "samples share a block": ((70, 7, 3, 3), 18, (3, 3), {"padding": 1}),
    "one pixel": ((40, 20, 4, 4), 9, (4, 4), {}),
    "channels packed in turns": ((1, 330, 18, 30), 5, (1, 2), {"stride": (1, 2)}),
    "strided": ((2, 9, 33, 37), 17, (7, 5), {"stride": 2, "padding": (3, 2)}),
    "stride beyond the kernel": ((2, 17, 11, 30), 6, (2, 3), {"stride": (3, 5), "padding": 1}),
    "far dilation": ((2, 8, 700), 7, (3,), {"dilation": 300, "padding": 300}),
    "long kernel": ((1, 2, 900), 5, (401,), {"stride": 3}),
    "patches": ((1, 3, 64, 64), 4, (32, 32), {"stride": 32}),
    "one input": ((3, 1, 40, 50), 21, (5, 2), {"stride": (2, 1), "padding": (2, 0)}),
    "one output": ((2, 45, 17, 19), 1, (3, 3), {"padding": 1}),
    "depthwise": ((2, 37, 12, 20), 37, (3, 3), {"groups": 37, "padding": 1}),
    "two for each channel": ((2, 11, 70), 22, (5,), {"groups": 11, "stride": 2}),
    "groups": ((2, 21, 9, 9), 15, (3, 3), {"groups": 3}),
    "wide groups": ((1, 40, 9, 9), 60, (2, 3), {"groups": 2}),
    "pointwise": ((2, 210, 9, 11), 19, (1, 1), {}),
    "volume": (
        (2, 4, 6, 7, 9),
        5,
        (3, 2, 3),
        {"stride": (2, 1, 2), "padding": 1, "dilation": (1, 2, 1)},
    ),
    "many blocks": ((9, 3, 40, 50), 6, (3, 3), {}),
}


@pytest.mark.parametrize("layer", LAYERS)
@both_formats
@both_directions
def test_layers(hardware, layer, last, transposed):
    shape, outputs, kernel, options = LAYERS[layer]
    if transposed and layer == "patches":
        shape = (1, 3, 2, 3)
    arguments = operands(
        shape, outputs, kernel, hardware, options.get("groups", 1), transposed, last=last
    )
    with taking("direct"):
        check(*arguments, "gelu", transposed=transposed, **options)


@st.composite
def layers(draw):
    axes, transposed = draw(st.integers(1, 3)), draw(st.booleans())

    def each(low, high):
        return tuple(draw(st.integers(low, high)) for _ in range(axes))

    groups = draw(st.sampled_from([1, 1, 2, 5]))
    size, kernel = each(1, (70, 19, 6)[axes - 1]), each(1, 4)
    options = {
        "stride": each(1, 3),
        "padding": each(0, 3),
        "dilation": each(1, 3),
        "groups": groups,
    }
    reach = [d * (k - 1) + 1 for d, k in zip(options["dilation"], kernel, strict=True)]
    for n, r, s, p in zip(size, reach, options["stride"], options["padding"], strict=True):
        assume((n - 1) * s + r > 2 * p if transposed else n + 2 * p >= r)
    if transposed:
        limits = map(max, options["stride"], options["dilation"])
        options["output_padding"] = tuple(draw(st.integers(0, n - 1)) for n in limits)
    shape = (draw(st.integers(1, 3)), groups * draw(st.integers(1, 9)), *size)
    made = shape, groups * draw(st.integers(1, 7)), kernel
    kinds = {
        "real": draw(st.sampled_from([None, None, "x", "weight"])),
        "last": draw(st.booleans()),
    }
    return made, kinds | {"groups": groups, "transposed": transposed}, options


@pytest.mark.parametrize("route", ["cpu", "reference"])
@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    layer=layers(), double=st.booleans(), choice=st.integers(0, 5), way=st.sampled_from(ROUTES[:2])
)
def test_any_layer(route, layer, double, choice, way):
    made, kinds, options = layer
    torch.manual_seed(0)
    names = backends.cpu_backends() if route == "cpu" else ["reference"]
    arguments = [widen(t) if double else t for t in operands(*made, **kinds)]
    with backends.forced(names[choice % len(names)]), taking(way):
        check(
            *arguments, limit=1e-14 if double else 3e-6, transposed=kinds["transposed"], **options
        )


@pytest.mark.parametrize(("kernel", "dilation"), [((2, 4), 1), ((3, 2), (2, 3)), ((1, 1), 1)])
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_named_paddings(backend, kernel, dilation, padding):
    check(*operands((2, 3, 6, 7), 4, kernel, backend), padding=padding, dilation=dilation)


@both_directions
def test_output_padding_beyond_the_stride(backend, transposed):
    arguments = operands((2, 3, 5), 4, (3,), backend, transposed=True)
    check(*arguments, transposed=True, dilation=3, output_padding=2, padding=transposed * 4)


@both_directions
def test_no_batch_axis_no_bias_and_a_real_one(backend, transposed):
    x, weight, bias = operands((1, 3, 5, 6), 4, (2, 3), backend, transposed=transposed)
    check(x[0], weight, None, activation_for("modrelu", 4, backend), transposed=transposed)
    check(x, weight, bias.real, activation_for("modrelu", 1, backend), transposed=transposed)


@both_directions
def test_an_empty_batch(backend, transposed):
    arguments = operands((0, 3, 5, 6), 4, (2, 3), backend, transposed=transposed)
    check(*arguments, "relu", transposed=transposed)


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda t: t.conj_physical().conj(),
        lambda t: torch._neg_view(-t),
        lambda t: t.mT.contiguous().mT,
        lambda t: t.repeat_interleave(2, -1)[..., ::2],
        lambda t: torch.cat([t, t], 1)[:, t.shape[1] :],
        lambda t: channels_last(torch.cat([t, t], 1))[:, t.shape[1] :],
        lambda t: t.transpose(0, 1).contiguous().transpose(0, 1),
    ],
)
@both_directions
def test_layouts_and_lazy_bits(backend, lay_out, transposed):
    x, weight, bias = operands((2, 6, 5, 7), 5, (2, 3), backend, transposed=transposed)
    wide = [widen(t) for t in (x, weight, bias)]
    y = ours(lay_out(x), lay_out(weight), bias, transposed=transposed, precision="highest")
    expected, grad = exact(*wide, transposed=transposed), torch.randn_like(y)
    found = y, *torch.autograd.grad(y, (x, weight, bias), lay_out(grad))
    for a, b in zip(
        found, (expected, *torch.autograd.grad(expected, wide, widen(grad))), strict=True
    ):
        assert_close(a, b)


def test_an_expanded_gradient(backend):
    x, weight, _ = operands((2, 3, 5, 6), 4, (2, 3), backend)
    (dw,) = torch.autograd.grad(ours(x, weight, precision="highest").sum().real, weight)
    assert_close(dw, torch.autograd.grad(exact(x, weight).sum().real, weight)[0])


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("taps", [1, 3])
@pytest.mark.parametrize("last", [None, 0, 1])
@both_directions
def test_the_result_has_the_memory_format_of_torchs(hardware, axes, taps, last, transposed):
    """At this batch torch takes its vendor library, as it does for any sizeable input."""
    arguments = operands((16, 4, *[5] * axes), 6, [taps] * axes, hardware, transposed=transposed)[
        :2
    ]
    if last is not None:
        arguments[last] = arguments[last].to(
            memory_format=LAST.get(axes + 2, torch.preserve_format)
        )
    function = getattr(torch, f"conv{'_transpose' * transposed}{axes}d")
    assert ours(*arguments, transposed=transposed).stride() == function(*arguments).stride()


def test_inputs_and_gradients_are_not_written_to(backend):
    arguments = operands((2, 3, 5, 6), 4, (2, 3), backend)
    y = ours(*arguments, "relu")
    grad = randn(*y.shape, device=backend)
    before = [t.detach().clone() for t in (*arguments, grad, y)]
    y.backward(grad)
    assert all(map(torch.equal, before, (*arguments, grad, y)))
