import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import cplx_kernels as ck
from tests.ops.norm.cases import channels_last
from tests.oracle import assert_close, assert_matches, randn, widen

LAYOUTS = {
    "first": torch.clone,
    "last": channels_last,
    "unbatched": lambda x: x[0],
    "conjugate": torch.conj,
    "strided": lambda x: x[..., ::2],
    "empty": lambda x: x[:0],
}


def image(axes, layout, device="cpu"):
    return LAYOUTS[layout](randn(2, 3, *[7, 6, 11][-axes:], device=device)).requires_grad_()


def on_parts(layer):
    return lambda x: torch.complex(layer(x.real), layer(x.imag))


def by_modulus(axes, **window):
    def pool(x):
        _, indices = getattr(F, f"max_pool{axes}d")(x.abs(), **window, return_indices=True)
        return x.flatten(-axes).gather(-1, indices.flatten(-axes)).view(indices.shape), indices

    return pool


def assert_same_format(y, x):
    assert y.is_contiguous() == x.is_contiguous() or not x.movedim(1, -1).is_contiguous()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_max_pooling(backend, axes, layout):
    window = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
    x, definition = image(axes, layout, backend), by_modulus(axes, **window)
    layer = getattr(ck.nn, f"MaxPool{axes}d")(**window, return_indices=True)
    assert_matches(lambda x: layer(x)[0], lambda x: definition(x)[0], x)
    assert torch.equal(layer(x)[1].cpu(), definition(widen(x))[1])
    if axes > 1 and layout != "unbatched":
        assert_same_format(layer(x)[0], x)


@given(
    sizes=st.tuples(st.integers(7, 40), st.integers(7, 40)),
    channels=st.integers(1, 20),
    kernel_size=st.tuples(st.integers(2, 4), st.integers(2, 4)),
    stride=st.none() | st.tuples(st.integers(1, 3), st.integers(1, 3)),
    padding=st.integers(0, 1),
    dilation=st.integers(1, 2),
    ceil_mode=st.booleans(),
    layout=st.sampled_from([torch.clone, channels_last]),
)
def test_max_pooling_breaks_ties_as_torch_does(sizes, channels, layout, **window):
    x = layout(torch.view_as_complex(torch.randint(-1, 2, (2, channels, *sizes, 2)).float()))
    actual = ck.max_pool2d(x, **window, return_indices=True)
    assert all(map(torch.equal, actual, by_modulus(2, **window)(x)))


@pytest.mark.parametrize("scale", [1e-40, 1e-25, 1e25, 8e37])
def test_moduli_whose_squares_leave_float32(backend, scale):
    x = (torch.tensor([[[3 + 4j, 4 + 4j, 1j, -3, 4 - 4j, 4j]]]) * scale).to(backend)
    assert torch.equal(ck.max_pool1d(x, 2), x[..., [1, 3, 4]])


def test_a_nan_wins_its_window(backend):
    x = torch.tensor([[[9, complex(0, torch.nan), 1, 2j]]], device=backend)
    assert ck.max_pool1d(x, 2, return_indices=True)[1].tolist() == [[[1, 3]]]


MEANS = {
    "AvgPool{}d": {"kernel_size": 3, "padding": 1, "ceil_mode": True, "count_include_pad": False},
    "AdaptiveAvgPool{}d": {"output_size": 4},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("name", MEANS)
def test_mean_pooling(name, axes, layout):
    ours, real = (getattr(nn, name.format(axes))(**MEANS[name]) for nn in (ck.nn, torch.nn))
    x = image(axes, layout)
    assert_matches(ours, on_parts(real), x)
    if axes > 1 and layout != "unbatched":
        assert_same_format(ours(x), x)


@pytest.mark.parametrize("layout", ["first", "last", "conjugate", "empty"])
@pytest.mark.parametrize(
    ("axes", "mode"), [(1, "linear"), (2, "nearest"), (2, "bicubic"), (2, "area"), (3, "trilinear")]
)
def test_upsampling(axes, mode, layout):
    ours, real = (nn.Upsample(scale_factor=1.5, mode=mode) for nn in (ck.nn, torch.nn))
    assert_matches(ours, on_parts(real), image(axes, layout))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_channel_dropout_draws_torchs_mask_for_both_parts(axes):
    ours, real = (getattr(nn, f"Dropout{axes}d")(0.4) for nn in (ck.nn, torch.nn))
    batch = randn(4, 5, *[3] * axes)
    for x in [batch] if axes == 2 else [batch, batch[0]]:
        torch.manual_seed(1)
        mask = real(torch.ones(x.shape))
        torch.manual_seed(1)
        assert_close(ours(x), x * mask)
    assert ours.eval()(batch) is batch


def test_misuse():
    with pytest.raises(RuntimeError, match="must have 4 dimensions"):
        ck.max_pool2d(randn(4, 4), 2)
    with pytest.raises(RuntimeError, match=r"too small|Invalid computed output"):
        ck.max_pool2d(randn(1, 1, 4, 4), 5)
    with pytest.raises(RuntimeError, match="pad should be"):
        ck.max_pool2d(randn(1, 1, 4, 4), 2, padding=2)
    with pytest.raises(TypeError, match="must be a tensor"):
        ck.avg_pool1d([1j], 1)


def test_max_pooling_has_second_derivatives():
    def curvature(pool, x):
        (grad,) = torch.autograd.grad(pool(x).abs().square().sum(), x, create_graph=True)
        return torch.autograd.grad(grad.abs().square().sum(), x)[0]

    x, definition = image(2, "last"), by_modulus(2, kernel_size=3, stride=2)
    assert_close(
        curvature(ck.nn.MaxPool2d(3, 2), x), curvature(lambda x: definition(x)[0], widen(x))
    )


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_moduli_that_round_to_the_same_float_are_ties(backend, layout):
    x = torch.polar(torch.ones(4, 3, 20, 20), 7 * torch.rand(4, 3, 20, 20))
    x[0, 0, :2, :2] = torch.tensor([[1, -1 + 1e-5j], [0.5, 1j]])
    x[1, 0, 0, :4] = torch.tensor(
        [2, complex(torch.nan, torch.inf), torch.inf, complex(torch.inf, torch.nan)]
    )
    x = layout(x).to(backend)
    right = F.max_pool2d(x.abs(), 2, return_indices=True)[1]
    pool = ck.nn.MaxPool2d(2, return_indices=True)
    assert right[0, 0, 0, 0] == 0
    assert torch.equal(pool(x)[1], right)
    assert torch.equal(torch.vmap(pool)(x)[1], right)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float32])
def test_off_the_cpu_torch_is_handed_channels_first_and_no_double(dtype):
    """Torch's CUDA kernel for the gradient of a channels-last average pool ignores the padding."""
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if "avg_pool" in str(op):
                seen.append(args[1 if "backward" in str(op) else 0].is_contiguous())
            assert all(getattr(each, "dtype", None) != torch.float64 for each in args)
            return op(*args, **kwargs or {})

    x = channels_last(torch.empty(2, 3, 8, 8, dtype=dtype, device="meta")).requires_grad_()
    with Watch():
        y = ck.avg_pool2d(x, 3, 2, 1)
        (y + ck.max_pool2d(x, 3, 2, 1)).real.sum().backward()
    assert len(seen) >= 2
    assert all(seen)
    assert y.is_contiguous(memory_format=torch.channels_last)


def test_a_large_image_is_resampled_plane_by_plane():
    ours, real = (nn.Upsample(scale_factor=2, mode="bilinear") for nn in (ck.nn, torch.nn))
    x = randn(1, 2, 200, 190).requires_grad_()
    assert_matches(ours, on_parts(real), x)
    assert ours(x).is_contiguous()
