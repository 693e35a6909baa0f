"""Times each activation on its own, forward plus backward, beside its formula in plain torch.

python -m bench.activations [--shape 1024 1024] [--device cuda]
"""

import argparse
import math
from collections.abc import Callable

import torch
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels import _environment
from cplx_kernels._bench import baselines, contention, results, timing
from cplx_kernels.activations import ACTIVATIONS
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs="+", default=[1024, 1024])
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each activation")
    options = parser.parse_args()
    print(_environment.summary(options.device))
    print("| Activation | Plain torch | Ours | Speed-up |\n|---|---|---|---|")
    torch.manual_seed(0)
    z = SPREAD * torch.randn(options.shape, dtype=torch.complex64, device=options.device)
    for name, module in modules(z.shape[-1]).items():
        leaves = [z.requires_grad_(), *module.to(options.device).parameters()]
        grad = torch.randn_like(module(z))
        steps = {"torch": step(baselines.plain(module), leaves, grad)}
        steps["ours"] = step(module, leaves, grad)
        for theirs, ours in zip(steps["torch"](), steps["ours"](), strict=True):
            # An element that rounds to the other side of a kink moves the gradient by this much.
            if not (ours - theirs).norm() <= 3e-3 * theirs.norm():
                raise SystemExit(f"{name} differs from plain torch")
        times = timing.interleave(steps, options.device, options.seconds)
        cells = [results.figure(1e3 * time, "{:.2f} ms") for time in times.values()]
        ratio = times["torch"] / times["ours"]
        print("|", " | ".join([name, *cells, results.figure(ratio, "{:.1f}x")]), "|", flush=True)
        if math.isnan(ratio):
            raise SystemExit(contention.NOTICE)


if __name__ == "__main__":
    main()
