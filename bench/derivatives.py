"""Times higher derivatives and torch.func through a tanh network, beside torch's complex layers.

python -m bench.derivatives [--points 1024] [--width 128] [--device cuda]
"""

import argparse
import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, func, nn

import cplx_kernels as ck
from bench import versus

Task = Callable[[nn.Module, Tensor], Sequence[Tensor]]


def network(width: int) -> nn.Module:
    """Three hidden layers, from two coordinates to one complex value."""
    layers: list[nn.Module] = []
    for size in (2, width, width):
        layers += [nn.Linear(size, width, dtype=torch.complex64), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(width, 1, dtype=torch.complex64))


def solution(model: nn.Module, points: Tensor) -> Tensor:
    return model(points.to(torch.complex64))[..., 0]


def pinn_step(model: nn.Module, points: Tensor) -> Sequence[Tensor]:
    """The weights' gradients of the Helmholtz residual, with the Laplacian by create_graph."""
    points = points.detach().requires_grad_()

    def gradient(values: Tensor) -> Tensor:
        return torch.autograd.grad(values.sum(), points, create_graph=True)[0]

    u = solution(model, points)
    slopes = gradient(u.real), gradient(u.imag)
    laplacian = torch.complex(*(sum(gradient(s[:, i])[:, i] for i in range(2)) for s in slopes))
    loss = torch.view_as_real(laplacian + u).square().mean()
    return torch.autograd.grad(loss, list(model.parameters()))


def jvp(model: nn.Module, points: Tensor) -> Sequence[Tensor]:
    return func.jvp(lambda p: solution(model, p), (points,), (torch.ones_like(points),))


def per_sample_gradients(model: nn.Module, points: Tensor) -> Sequence[Tensor]:
    def loss(parameters: dict[str, Tensor], point: Tensor) -> Tensor:
        u = func.functional_call(model, parameters, point.to(torch.complex64))
        return torch.view_as_real(u).square().sum()

    parameters = {name: p.detach() for name, p in model.named_parameters()}
    return list(func.vmap(func.grad(loss), (None, 0))(parameters, points).values())


def convolutional(device: torch.device) -> tuple[versus.Call, ...]:
    """Per-sample gradients of a small classifier on 32 images, on torch's layers and on ours."""
    images = torch.randn(32, 1, 1, 28, 28, dtype=torch.complex64, device=device)

    class SplitReLU(nn.Module):
        def forward(self, z: Tensor) -> Tensor:
            return torch.view_as_complex(torch.view_as_real(z).relu())

    def task(layers: Any) -> versus.Call:
        torch.manual_seed(0)
        model, options = nn.Sequential(), {"dtype": torch.complex64, "device": device}
        for inputs, outputs, stride in (1, 16, 1), (16, 32, 2), (32, 32, 2):
            model += nn.Sequential(
                layers.Conv2d(inputs, outputs, 3, stride, 1, **options), SplitReLU()
            )
        model += nn.Sequential(nn.Flatten(), nn.Linear(32 * 7 * 7, 10, **options))
        return partial(per_sample_gradients, model, images)

    return task(nn), task(ck.nn)


TASKS: dict[str, Task] = {
    "PINN step, Laplacian by `create_graph`": pinn_step,
    "`torch.func.jvp`": jvp,
    "per-sample gradients by `vmap(grad)`": per_sample_gradients,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--width", type=int, default=128)
    options = versus.parse(parser)
    torch.manual_seed(0)
    theirs = network(options.width).to(options.device)
    for parameter in theirs.parameters():
        parameter.detach().imag.mul_(0.3)  # away from the poles of tanh
    ours = ck.convert(copy.deepcopy(theirs))
    points = 2 * torch.rand(options.points, 2, device=options.device) - 1
    pairs = [
        (title, partial(task, theirs, points), partial(task, ours, points))
        for title, task in TASKS.items()
    ]
    pairs.append(("the same for three convolutions", *convolutional(options.device)))
    versus.report(pairs, 1e-4, options)


if __name__ == "__main__":
    main()
