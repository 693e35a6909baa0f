import math

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_close, assert_matches, randn


def as_in_the_paper(layer, u):
    a = torch.exp(-layer.nu_log.exp() + 1j * layer.theta_log.exp())
    skip, h, outputs = layer.D if layer.D.dim() == 2 else layer.D.diag(), 0, []
    for frame in (u + 0j).unbind(-2):
        h = a * h + layer.gamma_log.exp() * (frame @ layer.B.T)
        outputs.append(h @ layer.C.T + frame @ (skip.T + 0j))
    y = torch.stack(outputs, -2)
    return y if u.is_complex() else y.real


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("outputs", [None, 2])
def test_values_and_gradients(hardware, outputs, real):
    layer = ck.nn.LRU(3, 10, outputs, device=hardware)
    u = randn(2, 30, 3, real=real, device=hardware).requires_grad_()
    assert_matches(lambda layer, u: layer(u)[0], as_in_the_paper, layer, u, limit=1e-5)


def test_chunks_give_what_the_whole_sequence_gives():
    layer, u, state, outputs = ck.nn.LRU(3, 10, r_min=0.9), randn(2, 30, 3), None, []
    for chunk in u.split([1, 12, 17], 1):
        y, state = layer(chunk, state)
        outputs.append(y)
    for found, right in zip((torch.cat(outputs, 1), state), layer(u), strict=True):
        assert_close(found, right, 1e-5)


def test_the_start_is_uniform_on_the_ring_and_keeps_the_power():
    layer = ck.nn.LRU(50, 4000, r_min=0.5, r_max=0.9, max_phase=math.pi / 4)
    squares, phases = (-2 * layer.nu_log.exp()).exp(), layer.theta_log.exp()
    even = torch.linspace(0, 1, 4000)
    assert ((squares.sort()[0] - 0.25) / 0.56 - even).abs().max() < 0.03
    assert (phases.sort()[0] / (math.pi / 4) - even).abs().max() < 0.03
    assert layer(torch.randn(4, 60, 50))[1].abs().square().mean().item() == pytest.approx(
        1, abs=0.15
    )


@pytest.mark.parametrize("ring", [(0, 0, 0), (1, 1, 1)])
def test_the_edges_of_the_ring_give_finite_parameters(ring):
    assert all(p.isfinite().all() for p in ck.nn.LRU(2, 3, None, *ring).parameters())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ck.nn.LRU(3, 4, r_min=0.9, r_max=0.5), "r_min is 0.9 and r_max is 0.5"),
        (lambda: ck.nn.LRU(3, 0), "state_size must be at least 1"),
        (
            lambda: ck.nn.LRU(3, 4)(randn(2, 5, 4)),
            r"input has shape \[2, 5, 4\], but must be \(..., L, 3\)",
        ),
        (
            lambda: ck.nn.LRU(3, 4)(randn(2, 5, 3), randn(4)),
            r"state has shape \[4\], but must have shape \[2, 4\]",
        ),
        (
            lambda: ck.nn.LRU(3, 4)(torch.randn(5, 3).double()),
            "input is torch.float64 on cpu, but must be torch.complex64",
        ),
    ],
)
def test_misuse(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()
