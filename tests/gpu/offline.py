"""What test_compiled.py runs in a process of its own, where the interpreter is off."""

from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from bench import gpu_report
from bench.gpu_offline import launches_on
from bench.gpu_report import layer, per_mode


def report(capability):
    work = [
        partial(layer, 128, 207, 207),
        partial(layer, 16384, 64, 64, activation="tanh", gradients=False),
        partial(layer, 128, 784, 32, real_input=True, gradients=False),
        partial(layer, 65536, 181, 181, activation="gabor"),
        partial(layer, 4096, 4096, 4096, "medium", gradients=False),
        partial(per_mode, 64),
    ]
    if capability == 90:
        work.append(partial(layer, 4096, 4096, 4096, "high", "modrelu", gradients=False))
    rows = gpu_report.rows(capability, work)
    return [(row.kernel, row.variant, gpu_report.faults(row, capability)) for row in rows]


def launches(shapes, **options):
    """Name, grid, identity and plain arguments of each launch on an H100."""
    with launches_on(90) as seen:
        for shape in shapes:
            layer(*shape, **options)
    return [
        (
            launch.name,
            launch.programs,
            launch.metadata.hash,
            {name: getattr(value, "shape", value) for name, value in launch.arguments.items()},
        )
        for launch in seen
    ]


def largest_allocation(shape):
    """In bytes. Meta tensors have no values, so reading one on the host would raise here."""
    sizes = [0]

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            if function is torch.ops.aten.new_empty.default:
                sizes.append(result.nbytes)
            return result

    with launches_on(90), Watch():
        layer(*shape, activation="gabor")
    return max(sizes)
