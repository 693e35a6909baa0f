"""Compiles the norms' Triton kernels for every tile, and lists their faults. Needs no GPU.

    python -m scripts.gpu.norms [--sm 80 86 90 100] [--activation NAME]

Compiled code says nothing about speed.
"""

import argparse
import sys

import torch

from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.gpu.norm import plan_backward, plan_forward
from cplx_kernels.gpu.plan import Plan
from scripts.gpu import report
from scripts.gpu.offline import CHIPS
from scripts.gpu.plans import _empty, _plan

#: Shape, whether channels are last, and groups: one for each tile.
INPUTS = [
    *(((64, 16, side, side), False, 0) for side in (32, 8, 4)),
    *(((64, channels, 32, 32), True, 0) for channels in (45, 11, 3)),
    *(((4096, length), False, 1) for length in (768, 64, 16)),
]


def norm(
    capability: int, shape: tuple[int, ...], last: bool, groups: int, activation: str
) -> dict[str, Plan]:
    """The plans of a whitening norm's training step."""
    row, channels = ACTIVATIONS[activation], shape[1]
    layout = torch.channels_last if last else torch.contiguous_format
    x, y = (
        _empty(*shape, real=r).contiguous(memory_format=layout) for r in (False, row.real_valued)
    )
    moments = _empty(groups * shape[0] or channels, 3, 2, real=True).double()
    weight, bias = _empty(channels, 2, 2, real=True), _empty(channels)
    parameter = _empty(channels, real=row.per_feature == 1) if row.learnable else None
    given, options = (
        (moments, weight, bias, parameter),
        (activation, row.defaults, groups, "whiten", 1e-5),
    )
    results = x, weight, bias, parameter
    return {
        "y": _plan(capability, plan_forward, (x, y, *given), *options, True),
        "dx": _plan(capability, plan_backward, (x, y, None, *results, *given), *options),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sm", type=int, nargs="+", choices=CHIPS, default=[90])
    parser.add_argument("--activation", choices=ACTIVATIONS, default="relu", metavar="NAME")
    options, failed = parser.parse_args(), 0
    for capability in options.sm:
        work = [norm(capability, *each, options.activation) for each in INPUTS]
        for kernel, variant, code, faults in report.rows(capability, work):
            numbers = f"{code.registers:4} registers, {code.loop.total():4} in the loop"
            print(f"sm_{capability} {kernel:19}{variant:32}{numbers}", *faults, flush=True)
            failed += bool(faults)
    print(f"{failed} kernels with faults")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
