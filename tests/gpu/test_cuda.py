"""What only a real GPU can show: streams, devices, graphs and torch's TF32 setting."""

from functools import partial

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_close, assert_matches, operands, randn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SHAPES = [(8, 64, 32), (1024, 512, 512), (20000, 64, 64), (20000, 181, 181), (1024, 1024, 1024)]


@pytest.mark.parametrize("shape", SHAPES)
def test_side_stream(shape):
    x, weight, bias = operands(*shape, "cuda")
    expected = ck.linear(2 * x, weight, bias, "tanh")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would read its input before the delayed write.
        late = torch.zeros_like(x)
        torch.cuda._sleep(50_000_000)
        y = ck.linear(late.copy_(2 * x), weight, bias, "tanh")
    torch.cuda.synchronize()
    assert torch.equal(y, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_device_that_is_not_current(shape):
    assert_matches(ck.linear, ck.reference.linear, *operands(*shape, "cuda:1"), "tanh")
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_a_captured_training_step_replays_on_new_data_and_weights(shape):
    arguments, grad = operands(*shape, "cuda"), randn(shape[0], shape[2], device="cuda")

    def step():
        y = ck.linear(*arguments, "tanh")
        return y.detach(), *torch.autograd.grad(y, arguments, grad)

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph, stream=side):
        replayed = step()
    for tensor, fresh in zip(arguments, operands(*shape, "cuda"), strict=True):
        tensor.detach().copy_(fresh.detach())
    graph.replay()
    for actual, expected in zip(replayed, step(), strict=True):
        assert_close(actual, expected, 1e-7)


@pytest.mark.parametrize(("setting", "precision"), [("ieee", "highest"), ("tf32", "high")])
def test_default_precision_follows_torch(request, setting, precision):
    matmul = torch.backends.cuda.matmul  # monkeypatch cannot restore its settings
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = setting
    x, weight = randn(512, 512, device="cuda"), randn(512, 512, device="cuda")
    assert torch.equal(ck.linear(x, weight), ck.linear(x, weight, precision=precision))
