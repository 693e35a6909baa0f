"""Times the norms and max pooling, forward plus backward, beside the other complex libraries.

Every contender gets the same input and incoming gradient, and its output is checked against ours
first. Norms are followed by a split ReLU. "real" is torch's real layer on as many bytes. Peers that
are not installed are left out.
"""

import argparse
import importlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import stored
import torch
from torch import Tensor, nn
from torch_models import SplitReLU

import cplx_kernels as ck
from cplx_kernels._cli.bench import timing

IMAGES = [(4, 64, 32, 199), (64, 16, 32, 32), (2, 32, 256, 256)]
FORMATS = {"first": torch.contiguous_format, "last": torch.channels_last}


def peer(path: str, *arguments: Any) -> nn.Module | None:
    module, name = path.rsplit(".", 1)
    try:
        return getattr(importlib.import_module(module), name)(*arguments)
    except ImportError:
        return None


def layers(name: str, shape: tuple[int, ...]) -> dict[str, nn.Module | None]:
    """Ours, torch's real layer, and the peers. The real input has twice the channels."""
    c = shape[1]
    if name == "batch":
        return {
            "ours": ck.nn.BatchNorm2d(c, activation="relu"),
            "real": nn.BatchNorm2d(2 * c),
            "complextorch": peer("complextorch.nn.BatchNorm2d", c),
            "complexPyTorch": peer("complexPyTorch.complexLayers.ComplexBatchNorm2d", c),
            "torchcvnn": peer("torchcvnn.nn.BatchNorm2d", c),
        }
    if name == "group":
        groups = max(size for size in range(1, 9) if c % size == 0)
        return {
            "ours": ck.nn.GroupNorm(groups, c, activation="relu"),
            "real": nn.GroupNorm(groups, 2 * c),
            "complextorch": peer("complextorch.nn.GroupNorm", groups, c),
        }
    if name == "layer":
        return {
            "ours": ck.nn.LayerNorm(shape[-1], activation="relu"),
            "real": nn.LayerNorm(shape[-1]),
            "complextorch": peer("complextorch.nn.LayerNorm", shape[-1]),
        }
    return {
        "ours": ck.nn.MaxPool2d(2),
        "real": nn.MaxPool2d(2),
        "complextorch": peer("complextorch.nn.MagMaxPool2d", 2),
    }


def step(model: nn.Module, x: Tensor) -> Callable[[], object]:
    inputs = [x.requires_grad_(), *model.parameters()]
    y = model(x)
    grad = torch.randn_like(x if x.shape == y.shape else y)
    function = lambda: torch.autograd.grad(model(x), inputs, grad)  # noqa: E731
    function()
    return function


def check_agreement(name: str, y: Tensor, expected: Tensor) -> None:
    """The libraries start with different scales, so only the directions are compared."""
    error = (y / y.norm() - expected / expected.norm()).norm()
    if not error < 1e-2:
        raise SystemExit(f"{name} computes something else: it is off by {error:.1e}")


def measure(name: str, shape: tuple[int, ...], layout: str, options: Any) -> dict[str, float]:
    device, memory_format = torch.device(options.device), FORMATS[layout]
    x = torch.randn(shape, dtype=torch.complex64, device=device)
    x = (x + 0.5j * x.real + 1).contiguous(memory_format=memory_format)
    real = torch.cat([x.real, x.imag], 1).contiguous(memory_format=memory_format)
    functions, expected = {"copy": x.detach().clone}, None
    for label, layer in layers(name, shape).items():
        if layer is None or (options.no_peers and label not in ("ours", "real")):
            continue
        if name != "max" and label != "ours":
            layer = nn.Sequential(layer, nn.ReLU(inplace=True) if label == "real" else SplitReLU())
        layer.to(device)
        with torch.no_grad():
            if label == "ours":
                expected = layer(x)
            elif label != "real":
                check_agreement(label, layer(x), expected)
        functions[label] = step(layer, real if label == "real" else x)
    return timing.interleave(functions, device, options.seconds)


COLUMNS = {
    **dict.fromkeys(["Layer", "Input", "Channels"], ""),
    "Ours, ms": "{:.2f}",
    "In copies": "{:.1f}",
    "Against real": "{:.1f}x",
    "Against the fastest peer": "{:.1f}x",
    "Peer": "",
}


def rows(shapes: list[tuple[int, ...]], options: Any) -> Iterator[stored.Row]:
    for name, shape, layout in itertools.product(options.layers, shapes, FORMATS):
        times = measure(name, shape, layout, options)
        ours, copy, real = (times.pop(label) for label in ("ours", "copy", "real"))
        best = min(times, key=times.__getitem__, default=None)
        figures = 1000 * ours, ours / copy, real / ours, best and times[best] / ours
        yield name, "x".join(map(str, shape)), layout, *figures, best


def main() -> None:
    names = ["batch", "group", "layer", "max"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=names, default=names)
    parser.add_argument("--shape", action="append", help="NxCxHxW; may be repeated")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each line")
    parser.add_argument("--no-peers", action="store_true", help="they take most of the time")
    parser.add_argument("--out", type=Path, help="a JSON file for the times")
    options = parser.parse_args()
    shapes = [tuple(map(int, text.split("x"))) for text in options.shape or []] or IMAGES
    stored.save(options.out, COLUMNS, rows(shapes, options), options.device)


if __name__ == "__main__":
    main()
