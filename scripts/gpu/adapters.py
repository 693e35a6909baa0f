"""Counts the work of each adapter on CUDA's route, beside the original's. It needs no GPU.

    python -m scripts.gpu.adapters

CPU tensors are sent down that route for a forward and backward pass, and the Triton kernels are
planned for an H100 but not run. A launch is a planned kernel, or an op of torch's that is no view.
Its bytes are those of its operands, each once. Operations are those of products and convolutions.
None of this is a time.
"""

import copy
import importlib
import math
from unittest import mock

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import cplx_kernels as ck
from bench.real_models import ComplexGaborLayer
from cplx_kernels._adapt.stages.stage import installed_in
from cplx_kernels._runtime import backends, triton
from cplx_kernels.gpu import dense, replay
from cplx_kernels.gpu.plan import make_plan
from cplx_kernels.gpu.views import describe
from scripts.gpu.plans import bytes_moved, chip_of

ROWS, IMAGE = (2048, 256), (8, 32, 32, 32)
aten = torch.ops.aten
#: These copy an operand that is one part of a complex tensor.
DENSE_ONLY = ("mm", "convolution", "batch_norm", "pool", "rnn")
C64 = {"dtype": torch.complex64}


def layers():
    """One module for each way of computing, with its input's shape."""
    cvnn, ct, cpt, tc, asteroid = map(
        importlib.import_module,
        [
            "torchcvnn.nn",
            "complextorch.nn",
            "complexPyTorch.complexLayers",
            "torchcomplex.nn",
            "asteroid.complex_nn",
        ],
    )
    from neuralop.layers import channel_mlp, fno_block, skip_connections
    from neuralop.layers.complex import ComplexValued
    from neuralop.layers.spectral_convolution import SpectralConv

    return {
        "torch Linear": (nn.Linear(256, 256, **C64), ROWS),
        "torch Linear, Tanh": (nn.Sequential(nn.Linear(256, 256, **C64), nn.Tanh()), ROWS),
        "complexPyTorch Linear": (cpt.ComplexLinear(256, 256), ROWS),
        "complextorch gauss.Linear": (ct.gauss.Linear(256, 256), ROWS),
        "WIRE layer": (ComplexGaborLayer(256, 256, 2.0, 1.5, False), ROWS),
        "torch Conv2d, 32 wide": (nn.Conv2d(32, 32, 3, padding=1, **C64), IMAGE),
        "torch Conv2d, 128 wide": (nn.Conv2d(128, 128, 3, padding=1, **C64), (8, 128, 16, 16)),
        "torch Conv2d, depthwise": (nn.Conv2d(32, 32, 3, padding=1, groups=32, **C64), IMAGE),
        "torch Conv2d, 1x1": (nn.Conv2d(32, 32, 1, **C64), IMAGE),
        "torch ConvTranspose2d": (nn.ConvTranspose2d(32, 32, 2, 2, **C64), IMAGE),
        "asteroid Conv2d": (asteroid.ComplexConv2d(32, 32, 3, padding=1), IMAGE),
        "torchcomplex Conv2d": (tc.Conv2d(32, 32, 3, padding=1), IMAGE),
        "complextorch gauss.Conv2d": (ct.gauss.Conv2d(32, 32, 3, padding=1), IMAGE),
        "torchcvnn BatchNorm2d": (cvnn.BatchNorm2d(32), IMAGE),
        "complextorch BatchNorm2d": (ct.BatchNorm2d(32), IMAGE),
        "complexPyTorch BatchNorm2d": (cpt.ComplexBatchNorm2d(32), IMAGE),
        "asteroid OnReIm(BatchNorm2d)": (asteroid.OnReIm(nn.BatchNorm2d, 32), IMAGE),
        "complextorch LayerNorm": (ct.LayerNorm(256), ROWS),
        "complextorch GroupNorm": (ct.GroupNorm(4, 32), IMAGE),
        "complextorch RMSNorm": (ct.RMSNorm(256), ROWS),
        "torchcvnn CReLU": (cvnn.CReLU(), IMAGE),
        "torchcvnn Cardioid": (cvnn.Cardioid(), IMAGE),
        "torchcvnn modReLU": (cvnn.modReLU(), IMAGE),
        "torchcvnn Mod": (cvnn.Mod(), IMAGE),
        "torchcvnn AvgPool2d": (cvnn.AvgPool2d(2, 2), IMAGE),
        "torchcvnn AdaptiveAvgPool2d": (cvnn.AdaptiveAvgPool2d(4), IMAGE),
        "torchcomplex AvgPool2d": (tc.AvgPool2d(2), IMAGE),
        "torchcomplex AdaptiveAvgPool2d": (tc.AdaptiveAvgPool2d(4), IMAGE),
        "complextorch AvgPool2d": (ct.AvgPool2d(2), IMAGE),
        "complextorch AdaptiveAvgPool2d": (ct.AdaptiveAvgPool2d(4), IMAGE),
        "complextorch MagMaxPool2d": (ct.MagMaxPool2d(2), IMAGE),
        "complexPyTorch MaxPool2d": (cpt.ComplexMaxPool2d(2), IMAGE),
        "asteroid SingleRNN": (asteroid.ComplexSingleRNN("LSTM", 64, 64).rnns[0], (8, 32, 64)),
        "neuralop skip": (ComplexValued(skip_connections.Flattened1dConv(32, 32, 1)), IMAGE),
        "neuralop gate": (ComplexValued(skip_connections.SoftGating(32, bias=True)), IMAGE),
        "neuralop ChannelMLP": (ComplexValued(channel_mlp.ChannelMLP(32)), IMAGE),
        "neuralop SpectralConv, 32x32": (SpectralConv(32, 32, (12, 12), True), IMAGE),
        "neuralop SpectralConv, 128x128": (SpectralConv(32, 32, (16, 16), True), (4, 32, 128, 128)),
        "neuralop FNOBlocks": (fno_block.FNOBlocks(32, 32, (12, 12), complex_data=True), IMAGE),
    }


def _bytes(x):
    """An axis that is broadcast is read once."""
    sizes = (n for n, step in zip(x.shape, x.stride(), strict=True) if step)
    return x.itemsize * math.prod(sizes)


def _operations(op, args, result):
    if op in (aten.mm, aten.addmm, aten.bmm, aten.baddbmm):
        return (8 if result.is_complex() else 2) * result.numel() * args[-1].shape[-2]
    if op in (aten.convolution, aten._convolution):
        return 2 * (args[0] if args[6] else result).numel() * args[1][0].numel()
    if op is aten.convolution_backward:
        return 2 * args[1 if args[7] else 0].numel() * args[2][0].numel() * sum(args[10][:2])
    return 0


class Count(TorchDispatchMode):
    launches = bytes = operations = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.namespace == "cplx_kernels":  # Count what it runs, and not the op itself.
            with self:
                return op.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs)
        result = op(*args, **kwargs)
        if "empty" in op.name():
            return result.zero_()  # No kernel is going to fill it.
        tensors = [x for x in tree_leaves((args, result)) if isinstance(x, torch.Tensor)]
        if not (op.is_view or "view" in op.name() or "scalar" in op.name()):
            self.launches += 1
            self.bytes += sum(map(_bytes, tensors))
        if any(word in op.name() for word in DENSE_ONLY):
            parts = [x for x in args if isinstance(x, torch.Tensor) and x.dim() > 1]
            parts = [x for x in parts if 1 not in x.stride() and 0 not in x.stride()]
            self.launches += len(parts)
            self.bytes += 2 * sum(map(_bytes, parts))
        self.operations += _operations(op.overloadpacket, args, result)
        return result

    def planned(self, planner, tensors, options=()):
        """In place of `replay.run`."""
        plan = make_plan(planner, chip_of(90), *describe(tensors), *options)
        self.launches += len(plan.launches)
        self.bytes += bytes_moved(plan)
        if plan.launches and planner.__module__.endswith(("dense", "per_mode")):
            a, b = tensors[:2]
            rows = b.shape[-2] if planner is dense.plan_product else tensors[2].shape[1]
            self.operations += 2 ** (1 + a.is_complex() + b.is_complex()) * a.numel() * rows
        return bool(plan.launches)


def count(model, shape):
    x = torch.randn(shape, dtype=torch.complex64, requires_grad=True)
    counts = Count()
    with (
        backends.forced("triton"),
        mock.patch.object(replay, "run", counts.planned),
        mock.patch.object(torch.Tensor, "is_cpu", False),
        counts,
    ):
        y = model(x)
        torch.autograd.grad(y, [x, *(p for p in model.parameters() if p.requires_grad)], y.detach())
    return counts.launches, counts.bytes / 2**20, counts.operations / 1e9


def cards(stage):
    def taken(has_kernels):
        with mock.patch.object(triton, "runs_on", return_value=has_kernels):
            return stage.gains_on(torch.device("cuda"))

    return "all" if taken(False) else "with kernels" if taken(True) else "none"


def main():
    torch.manual_seed(0)
    print("| Module | Launches | MiB | GFLOP | Cards that take it |\n|---|---|---|---|---|")
    for name, (old, shape) in layers().items():
        new = ck.accelerate(copy.deepcopy(old))
        pairs = zip(count(old, shape), count(new, shape), (0, 0, 2), strict=True)
        cells = [f"{a:.{places}f} to {b:.{places}f}" if a or b else "" for a, b, places in pairs]
        print("|", " | ".join([name, *cells, cards(installed_in(new).stage(new))]), "|")


if __name__ == "__main__":
    main()
