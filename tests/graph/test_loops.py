"""What is changed for Inductor's sake keeps the values, and is changed only where it should be."""

import random

import torch
import torch.nn.functional as F
from torch._inductor.utils import run_and_get_code
from torch.fx.experimental.proxy_tensor import make_fx

from cplx_kernels._graph import loops
from tests.graph.programs import assert_same, complex_, real

aten = torch.ops.aten


def mended(function, *arguments):
    """The ops that are left, once the values have been checked."""
    module = make_fx(function, tracing_mode="fake")(*arguments)
    loops.mend(module.graph)
    module.recompile()
    assert_same(module, function, arguments)
    return [node.target for node in module.graph.nodes]


def test_random_sums_of_large_tensors():
    draw, split = random.Random(0), 0
    for _ in range(40):
        shape = draw.choice([(1000, 140), (6, 131, 1, 170), (3, 96, 11, 48), (2, 70_000)])
        order = draw.sample(range(len(shape)), len(shape))
        dims = draw.sample(order, draw.randint(1, len(shape)))
        dims, keep = [dim - len(shape) * draw.randint(0, 1) for dim in dims], draw.random() < 0.5
        x = real(*shape).detach().permute(order)
        ops = mended(lambda x: x.sum(dims, keep), x)  # noqa: B023
        split += ops.count(aten.sum.dim_IntList) == 2
    assert 0 < split < 40


def test_only_an_outer_product_is_multiplied_out():
    for depth in (1, 2):
        ops = mended(torch.mm, real(400, depth).detach(), real(400, depth).detach().T)
        assert (aten.mm.default in ops) == (depth == 2)


def test_a_large_step_saves_no_mask_and_takes_each_sine_once():
    def step(a, bias, x):
        z = (a[:, None] * torch.linspace(0, 1, 256, dtype=torch.float64)).exp()
        pairs = F.softshrink(torch.stack([z.real + bias, z.imag], -1), 0.3)
        return torch.view_as_complex(pairs)[:, :200] * 2, x.relu() @ bias[:, None]

    given = complex_(512), real(256), real(512, 256)
    with torch._inductor.config.patch(force_disable_caches=True):
        compiled = torch.compile(step, backend="cplx_kernels")
        _, (forward, backward) = run_and_get_code(assert_same, compiled, step, given)
    assert "torch.bool" not in forward
    assert "sin(" in forward
    assert "sin(" not in backward
