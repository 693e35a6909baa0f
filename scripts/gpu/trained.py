"""Three small trained models, and the operands of every product in a training step of each.

Random operands never show how far a real gradient's values spread.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib import cbook
from PIL import Image, ImageOps
from torch import Tensor, nn

import cplx_kernels as ck
from cplx_mlp import data

#: A product's name, and x and w of x @ w.mT.
Product = tuple[str, Tensor, Tensor]
Loss = Callable[[Tensor, Tensor], Tensor]
#: Rows of the step whose products are returned. Training takes smaller batches, to be quick.
BATCH = 8192


def _network(sizes: list[int], hidden: nn.Module, last: nn.Module) -> nn.Sequential:
    """The activations stand alone, so that each product's own gradient can be read."""
    layers: list[nn.Module] = []
    for n_in, n_out in itertools.pairwise(sizes[:-1]):
        layers += [ck.nn.Linear(n_in, n_out), hidden]
    return nn.Sequential(*layers, ck.nn.Linear(*sizes[-2:]), last)


def _train(
    model: nn.Sequential, x: Tensor, y: Tensor, loss: Loss, steps: int, batch: int, rate: float
) -> Iterator[Product]:
    optimizer = ck.optim.Adam(model.parameters(), rate)
    for _ in range(steps):
        rows = torch.randint(len(x), (batch,))
        optimizer.zero_grad()
        loss(model(x[rows]), y[rows]).backward()
        optimizer.step()

    rows = torch.randperm(len(x))[:BATCH]
    values = list(itertools.accumulate(model, lambda value, step: step(value), initial=x[rows]))
    gradients = torch.autograd.grad(loss(values[-1], y[rows]), values[1::2])
    for index, dz in enumerate(gradients):
        given, weight = values[2 * index].detach(), model[2 * index].weight.detach()
        yield f"layer {index + 1} y", given, weight
        if index:
            yield f"layer {index + 1} dx", dz, weight.mH
        yield f"layer {index + 1} dw", dz.mT, given.mH


def _classifier(folder: Path, hidden: nn.Module, width: int, depth: int) -> Iterator[Product]:
    digits = data.load("mnist", folder).scaled(torch.complex64, torch.device("cpu"))[0]
    model = _network([784, *[width] * depth, 10], hidden, ck.nn.Abs2())
    ck.init.calibrate_(model, digits.x[:1024])
    return _train(model, digits.x, digits.y, F.cross_entropy, 1200, 128, 1e-3)


def _wire() -> Iterator[Product]:
    picture = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    colours = torch.tensor(np.array(ImageOps.fit(picture, (128, 128)))).view(-1, 3) / 255
    axis = torch.linspace(-1, 1, 128)
    model = _network([2, 181, 181, 181, 3], ck.nn.Gabor(10, 5), ck.nn.Real())
    return _train(model, torch.cartesian_prod(axis, axis), colours, F.mse_loss, 300, 1024, 3e-3)


def models(folder: Path) -> Iterator[tuple[str, Iterator[Product]]]:
    """`folder` holds MNIST, or receives it."""
    torch.manual_seed(0)
    yield "MNIST, 3 x 256 relu", _classifier(folder, ck.nn.CReLU(), 256, 3)
    yield "WIRE, 3 x 181 gabor", _wire()
    yield "MNIST, 2 x 128 tanh", _classifier(folder, ck.nn.Tanh(), 128, 2)
