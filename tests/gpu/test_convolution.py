"""The convolution on a card: its routing on fake CUDA tensors, and its values on the CPU."""

import random
from collections import namedtuple
from functools import partial

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import cplx_kernels as ck
from cplx_kernels._ops.conv import augmented, vendor
from cplx_kernels._runtime import backends, trust
from tests.ops.conv.definitions import channels_last, check, exact, operands, ours
from tests.oracle import assert_close, assert_matches, randn

aten = torch.ops.aten
CONVOLUTIONS = aten.convolution, aten._convolution, aten.convolution_backward
RESULTS = "narrow", "wide", "weight"
Setting = namedtuple("Setting", "fp32_precision")


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        self.seen.append((op.overloadpacket, arguments))
        return op(*arguments, **options or {})

    def of(self, *ops):
        return [(op, arguments) for op, arguments in self.seen if op in ops]


def contract(result, wide, weight, narrow, precision, groups=1):
    """With stride 1, and padding that keeps the size."""
    tensors, axes = {"wide": wide, "weight": weight, "narrow": narrow}, wide.dim() - 2
    size = tensors.pop(result).shape[2:]
    a, b = (narrow, weight) if result == "wide" else tensors.values()
    return augmented.contract(result, a, b, size, [1] * 3 * axes, groups, precision)


def layer(channels, groups=1, axes=2, device="cpu"):
    make = partial(torch.randn, dtype=torch.complex64, device=device)
    image = 2, channels, *[6] * axes
    return make(image), make(channels, channels // groups, *[3] * axes), make(image)


@pytest.fixture
def tf32(monkeypatch, cpu_as_card):
    """A card whose cuDNN may use TF32. Nothing is checked, since a check would be seen."""
    monkeypatch.setattr(vendor, "may_round", lambda tensor: tensor.dtype.itemsize <= 8)
    monkeypatch.setattr(trust, "CARDS", ())
    monkeypatch.setattr(torch._C, "_set_fp32_precision_setter", None)  # nothing may be set


@pytest.mark.usefixtures("tf32")
@pytest.mark.parametrize("precision", ["highest", "high"])
@pytest.mark.parametrize("result", RESULTS)
def test_the_precision_is_an_argument_and_never_a_setting(precision, result):
    with Calls() as calls:
        contract(result, *layer(4), precision)
    made = calls.of(*CONVOLUTIONS)
    if result != "weight":
        assert [(op, given[-1]) for op, given in made] == [(aten._convolution, precision == "high")]
    elif precision == "high":
        assert [op for op, _ in made] == [aten.convolution_backward]
    else:
        ((_, given),) = calls.of(torch.ops.cplx_kernels._product)
        assert "highest" in [each for each in given if isinstance(each, str)]
        assert not made


@pytest.mark.usefixtures("tf32")
@pytest.mark.parametrize("precision", [None, "high", "highest"])
def test_the_plain_backward_has_the_arithmetic_of_its_forward(precision):
    """Both follow torch's setting, or both are in float64, which TF32 does not touch."""
    x, weight = (tensor.requires_grad_() for tensor in layer(4)[:2])
    with backends.forced("reference"), Calls() as calls:
        y = ck.conv2d(x, weight, precision=precision)
        y.backward(y.detach())
    dtype = torch.float64 if precision == "highest" else torch.float32
    made = [(op, given[0].dtype) for op, given in calls.of(*CONVOLUTIONS)]
    assert made == [(aten.convolution, dtype), (aten.convolution_backward, dtype)]
    assert y.dtype == torch.complex64


@pytest.mark.parametrize(
    ("setting", "capability", "dtype", "rounds"),
    [
        ("tf32", (8, 0), torch.complex64, True),
        ("ieee", (8, 0), torch.complex64, False),
        ("tf32", (7, 5), torch.complex64, False),
        ("tf32", (9, 0), torch.complex128, False),
    ],
)
def test_where_cudnn_may_round(monkeypatch, setting, capability, dtype, rounds):
    monkeypatch.setattr(type(torch.backends.cudnn), "conv", Setting(setting), raising=False)
    monkeypatch.setitem(vars(torch.backends.cudnn), "conv", Setting(setting))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    with FakeTensorMode():
        assert vendor.may_round(torch.empty(1, dtype=dtype, device="cuda")) == rounds


def test_a_traced_graph_leaves_the_default_precision_to_the_time_of_its_call():
    with FakeTensorMode():
        x, weight, _ = layer(4, device="cuda")
        graph = make_fx(lambda x, weight: ck.conv2d(x, weight))(x, weight)
    assert "'torch.backends.cudnn.conv.fp32_precision'" in graph.code
    assert "'high" not in graph.code


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize(("channels", "products"), [(16, 4), (64, 3), (256, 3)])
def test_a_layer_that_arithmetic_bounds_takes_three_products(result, channels, products):
    with FakeTensorMode(), Calls() as calls:
        contract(result, *layer(channels, device="cuda"), "high")
    weights = [
        given[1 + (op is aten.convolution_backward)] for op, given in calls.of(*CONVOLUTIONS)
    ]
    assert sum(weight.numel() for weight in weights) == products * channels**2 * 9


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_a_depthwise_layer_meets_the_terms_of_torchs_depthwise_kernels(result, axes):
    with FakeTensorMode(), Calls() as calls:
        wide, weight, narrow = layer(8, 8, axes, "cuda")
        contract(result, channels_last(wide), weight, channels_last(narrow), "highest", 8)
    assert len(calls.of(*CONVOLUTIONS)) == 3
    for op, given in calls.of(*CONVOLUTIONS):
        image, _, _, _, _, _, transposed, _, groups, *_ = given[op is aten.convolution_backward :]
        assert (image.shape[1], transposed, image.is_contiguous()) == (groups, False, True)


@pytest.mark.usefixtures("tf32")
@pytest.mark.parametrize(("last", "copies"), [(False, 1), (True, 0)])
def test_a_1d_image_is_copied_once_at_most(last, copies):
    wide, weight, narrow = layer(4, axes=1)
    wide = channels_last(wide) if last else wide
    with Calls() as calls:
        contract("narrow", wide, weight, narrow, "high")
    assert len(calls.of(aten.clone)) == copies
    ((_, given),) = calls.of(*CONVOLUTIONS)
    assert given[0].is_contiguous(memory_format=torch.channels_last)  # Torch takes it as it lies.


def random_layer(chance):
    def some(*choices):
        return tuple(chance.choice(choices) for _ in range(axes))

    axes, groups, transposed = chance.randint(1, 3), chance.choice([1, 1, 3]), chance.random() < 0.4
    inputs, outputs = (groups * chance.choice([1, 2]) for _ in range(2))
    options = {"stride": some(1, 2, 3), "padding": some(0, 1, 2), "dilation": some(1, 2)}
    if transposed:
        window = zip(options["stride"], options["dilation"], strict=True)
        options["output_padding"] = [chance.randrange(max(each)) for each in window]
    kernel, real = (
        chance.choice([some(1), some(1, 2, 3)]),
        chance.choice([None, None, "x", "weight"]),
    )
    last = chance.random() < 0.5
    made = operands(
        (3, inputs, *some(6, 7)), outputs, kernel, "cpu", groups, transposed, real, last
    )
    return made, {**options, "groups": groups, "transposed": transposed}


@pytest.mark.parametrize("form", ["blocks", "parts", "patches"])
@pytest.mark.parametrize("path", ["triton", "reference"])
def test_random_layers_in_each_form(form, path, cpu_as_card, monkeypatch):
    """The op calls for each gradient itself, and the plain path leaves them to autograd."""
    monkeypatch.setattr(augmented, "_INTENSE", 0 if form == "parts" else 10**9)
    monkeypatch.setattr(augmented, "_PANEL", 300)
    monkeypatch.setattr(vendor, "may_round", lambda tensor: form == "patches")
    monkeypatch.setitem(backends.CALLBACKS, "launch", lambda *_: False)  # The interpreter is slow.
    chance = random.Random(form + path)
    with backends.forced(path):
        for _ in range(20):
            arguments, options = random_layer(chance)
            check(*arguments, **options)
    assert not trust.lost


@pytest.mark.usefixtures("cpu_as_card")
@pytest.mark.parametrize(
    ("kind", "groups", "taps"), [("Conv1d", 1, 3), ("Conv1d", 4, 3), ("ConvTranspose1d", 1, 1)]
)
def test_the_plain_path_can_be_traced_and_transformed(kind, groups, taps):
    layer, x = getattr(ck.nn, kind)(4, 4, taps, 2, groups=groups, precision="high"), randn(3, 4, 9)
    expected = layer(x)
    with backends.forced("reference"):
        compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="eager")
        exported = torch.export.export(layer, (x,)).run_decompositions({}).module()
        for function in (compiled, exported, torch.vmap(layer)):
            assert_close(function(x), expected)
    assert trust._verdicts
    assert not trust.lost


@pytest.mark.parametrize(
    ("shape", "outputs"), [((4, 1, 8, 8), 8), ((4, 1, 64, 64), 16), ((4, 3, 64, 64), 16)]
)
@pytest.mark.parametrize("transposed", [False, True])
def test_onednn_gets_no_layer_with_one_tap_and_a_stride(shape, outputs, transposed):
    """With channels last it gives a wrong gradient for these, or crashes, or hangs."""
    arguments = operands(shape, outputs, (1, 1), transposed=transposed)
    options = {"stride": 2, "transposed": transposed}
    with backends.forced("reference"):
        with Calls() as calls:
            ours(*arguments, **options)
        assert [given[3] for _, given in calls.of(*CONVOLUTIONS)] == [[1, 1]]
        check(*arguments, **options)


@pytest.mark.parametrize(("faulty", "stand_in"), [("last", "a plainer route"), ("any", "the CPU")])
@pytest.mark.parametrize("result", RESULTS)
def test_a_wrong_library_gives_way(cpu_as_card, monkeypatch, faulty, stand_in, result):
    def planted(a, b, call):
        wrong = call.result == result and a.dtype == torch.float32
        wrong &= faulty == "any" or a.stride(1) == 1
        return vendor.real_sums(a, b, call) * (0.9 if wrong else 1)

    monkeypatch.setattr(augmented, "real_sums", planted)
    monkeypatch.setitem(backends.CALLBACKS, "launch", lambda *_: False)
    arguments = operands((2, 3, 6, 6), 4, (3, 3))
    with backends.forced("triton"), pytest.warns(RuntimeWarning, match=stand_in) as caught:
        [
            assert_matches(partial(ours, stride=n), partial(exact, stride=n), *arguments)
            for n in (1, 2)
        ]
    assert len(caught) == 1
