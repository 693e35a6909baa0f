"""Times each activation on its own, forward plus backward, beside its formula in plain torch.

python -m bench.activations [--shape 1024 1024] [--device cuda]
"""

import argparse
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

import cplx_kernels as ck
from bench import versus
from cplx_kernels._cli.bench import baselines
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.nn.activations import as_module

#: Inputs stay well within Gabor's envelope, since subnormal results would slow plain torch.
SPREAD = 0.3


def modules(features: int) -> dict[str, ck.nn.Activation]:
    # Identity and Real have no arithmetic to time: in torch they are views.
    named = {name: as_module(name) for name, row in ACTIVATIONS.items() if row.pullback}
    return named | {
        "modrelu": ck.nn.ModReLU(features, -0.2),
        "prelu": ck.nn.PReLU(features, dim=-1),
        "gabor": ck.nn.Gabor(2, 1.5),
        "gabor, learnable": ck.nn.Gabor(2, 1.5, learnable=True),
    }


def step(
    function: Callable[[Tensor], Tensor], leaves: list[Tensor], grad: Tensor
) -> Callable[[], tuple[Tensor, ...]]:
    def run() -> tuple[Tensor, ...]:
        y = function(leaves[0])
        return y, *torch.autograd.grad(y, leaves, grad)

    return run


def pairs(shape: list[int], device: torch.device) -> Iterator[versus.Pair]:
    torch.manual_seed(0)
    z = SPREAD * torch.randn(shape, dtype=torch.complex64, device=device)
    for name, module in modules(shape[-1]).items():
        leaves = [z.requires_grad_(), *module.to(device).parameters()]
        grad = torch.randn_like(module(z))
        yield name, step(baselines.plain(module), leaves, grad), step(module, leaves, grad)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs="+", default=[1024, 1024])
    options = versus.parse(parser)
    # An element that rounds to the other side of a kink moves the gradient by about 1e-3.
    versus.report(pairs(options.shape, options.device), 3e-3, options)


if __name__ == "__main__":
    main()
