"""Seeded random programs of complex ops, and ways to run the passes without Inductor."""

import random

import torch
import torch.nn.functional as F
from torch._functorch.aot_autograd import aot_function
from torch._functorch.compilers import nop
from torch._functorch.partitioners import default_partition

from cplx_kernels._graph.lower import RULES, lower
from cplx_kernels._graph.raising import raise_to_kernels
from tests.oracle import assert_close

SHAPE = (3, 4, 4)


def _assigned(a, b):
    out = a.clone()
    out[:, 1:3] = b[:, :2]
    out[0].imag.mul_(2)
    return out


def _pasted(a, b):
    out = torch.zeros(a.shape, dtype=a.dtype)
    out[..., :2] = a[..., 2:]
    out[1] += b[0]
    return out


#: Each takes two complex tensors of one shape, whose last two axes are alike, and gives a third.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: torch.sub(a, b, alpha=0.5 - 1j),
    lambda a, b: 2 - a * b.conj(),
    lambda a, b: a / (b + 4),
    lambda a, b: -a * b.real + 1j * b.imag,
    lambda a, b: a.conj().imag * b,
    lambda a, b: (a / 4).exp() + (b / 4).expm1(),
    lambda a, b: (a + 5).log() * (b / 8).log1p(),
    lambda a, b: (a + 5).sqrt() + (b + 5).rsqrt(),
    lambda a, b: (a / 4).tanh() + (b / 4).sigmoid(),
    lambda a, b: (a / 3).sin() * (b / 3).cosh(),
    lambda a, b: (a / 3).cos() - (b / 3).sinh() + (a / 5).tan(),
    lambda a, b: a**2 + (b + 5) ** -1.5,
    lambda a, b: (a + 5) ** (b / 4),
    lambda a, b: torch.polar(a.abs(), (b + 5).angle()),
    lambda a, b: (a + 5).sgn() * (b + 5).reciprocal(),
    lambda a, b: torch.complex(a.real.relu(), b.imag.tanh()),
    lambda a, b: torch.view_as_complex(F.gelu(torch.stack([a.imag, b.real], -1))),
    lambda a, b: torch.view_as_complex(torch.view_as_real(a * b) * b.real[..., None]),
    lambda a, b: torch.where(a.real > b.real, a, 0.5j),
    lambda a, b: a.masked_fill(b.imag > 0, 2),
    lambda a, b: a.mH + b.transpose(1, 2).contiguous(),
    lambda a, b: (a.mT * 2).mT.reshape(-1).view(a.shape),
    lambda a, b: a - b.mean(1, keepdim=True) + b.sum() / 50,
    lambda a, b: a.cumsum(1) / b.var(),
    lambda a, b: a / torch.linalg.vector_norm(b, dim=-1, keepdim=True).add(1),
    lambda a, b: torch.cat([a[:, :1], b.real[:, 1:]], 1),
    lambda a, b: torch.stack([a.unbind(1)[0], *b.unbind(1)[1:]], 2),
    lambda a, b: torch.cat(a.chunk(2, -1)[::-1], -1).flip(0).roll(1, 1),
    lambda a, b: F.pad(a[..., 1:], (1, 0)) + F.pad(b[..., 2:], (1, 1), "reflect"),
    lambda a, b: a[:, torch.arange(a.shape[1]) // 2] * b.diagonal(0, 1, 2)[:, None],
    lambda a, b: a.to(torch.complex128).mul(b).to(b.dtype) + torch.ones_like(a),
    lambda a, b: torch.einsum("bi,bij->bj", a[:, 0], b)[:, None].expand_as(a),
    lambda a, b: torch.addcmul(a, a, b, value=0.5).tril(),
    _assigned,
    _pasted,
]
#: These have no rule.
CALLS = [
    lambda a, b: a @ b.mH / 2,
    lambda a, b: torch.fft.fft2(a, norm="ortho"),
    lambda a, b: torch.fft.irfft(a, a.shape[-1]) + b,
    lambda a, b: (a / 9).asin(),
    lambda a, b: (a * 1).contiguous().as_strided(a.shape, (1, 2, 1), 3) + b,
]


LENGTH = 6
#: This many seeds in a row use every step.
ROUND = -(-(len(STEPS) + len(CALLS)) // LENGTH)


def program(seed):
    """A function of two complex tensors, in which each step also reads some earlier value."""
    steps = [*STEPS, *CALLS]
    random.Random(seed // ROUND).shuffle(steps)
    chosen = (steps * 2)[seed % ROUND * LENGTH :][:LENGTH]
    others = [random.Random(seed + index).randrange(index + 2) for index in range(LENGTH)]

    def run(a, b):
        values = [a, b]
        for step, other in zip(chosen, others, strict=True):
            values.append(step(values[-1], values[other]))
        return values[-1], values[-2].real, values[-3].abs()

    return run


def inputs(dtype=torch.complex128, shape=SHAPE):
    return [torch.randn(shape, dtype=dtype).requires_grad_() for _ in range(2)]


def lowered(function, graphs=None, **options):
    """The function with its joint graph lowered, as the compiler does, but run op by op."""

    def rewrite(module):
        lower(module.graph, RULES, **options)
        module.graph.lint()
        module.recompile()
        if graphs is not None:
            graphs.append(module.graph)
        return module

    return aot_function(
        function,
        nop,
        partition_fn=lambda joint, *a, **k: default_partition(rewrite(joint), *a, **k),
        inference_compiler=lambda module, given: nop(rewrite(module), given),
    )


def results(function, arguments, parameters=()):
    """The outputs, and the gradients of a fixed sum of them."""
    outputs = function(*arguments)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    leaves = [x for x in (*arguments, *parameters) if getattr(x, "requires_grad", False)]
    tracked = [y for y in outputs if y.requires_grad]
    if not tracked:
        return outputs
    seeded = torch.Generator().manual_seed(1)
    weights = [torch.randn(y.shape, dtype=y.dtype, generator=seeded) for y in tracked]
    return [*outputs, *torch.autograd.grad(tracked, leaves, weights, materialize_grads=True)]


def assert_same(ours, theirs, arguments, parameters=(), limit=1e-10):
    expected = results(theirs, arguments, parameters)
    for a, b in zip(results(ours, arguments, parameters), expected, strict=True):
        assert a.dtype == b.dtype
        assert_close(a, b, limit)


def raised(function, notes, **options):
    """The function with its products raised, as it runs where there is no Inductor."""

    def backend(module, _):
        notes.extend(raise_to_kernels(module))
        return module.forward

    return torch.compile(function, backend=backend, **options)


def rewrites(function, *arguments, parameters=(), limit=1e-10, **options):
    """What raising says that it did, once the results have been checked against eager's."""
    notes = []
    torch.compiler.reset()
    assert_same(raised(function, notes, **options), function, arguments, parameters, limit)
    return [note.text for note in notes if note.rewritten]


def real(*shape):
    return torch.randn(shape, dtype=torch.float64).requires_grad_()


def complex_(*shape):
    return torch.randn(shape, dtype=torch.complex128).requires_grad_()
