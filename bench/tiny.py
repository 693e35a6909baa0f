"""Times each layer on a tiny input, as in streaming, beside torch's real layer of its name.

python -m bench.tiny
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

import cplx_kernels as ck
from bench import stored
from cplx_kernels._cli.bench import timing

ROWS, LINE, IMAGE = (1, 8), (1, 8, 6), (1, 4, 4, 4)
#: Each layer's name, its arguments, and its input's shape.
LAYERS = [
    ("Linear", (8, 8), ROWS),
    ("Conv1d", (8, 8, 3), LINE),
    ("Conv2d", (4, 4, 3), IMAGE),
    ("ConvTranspose2d", (4, 4, 2, 2), IMAGE),
    ("BatchNorm1d", (8,), LINE),
    ("BatchNorm2d", (4,), IMAGE),
    ("GroupNorm", (2, 4), IMAGE),
    ("InstanceNorm2d", (4,), IMAGE),
    ("LayerNorm", (8,), ROWS),
    ("RMSNorm", (8,), ROWS),
    ("MaxPool2d", (2,), IMAGE),
    ("AvgPool2d", (2,), IMAGE),
    ("AdaptiveAvgPool2d", (1,), IMAGE),
    ("Upsample", (None, 2), IMAGE),
    ("Dropout", (), ROWS),
    ("GELU", (), ROWS),
    ("PReLU", (), ROWS),
    ("Embedding", (8, 8), ROWS),
    ("MultiheadAttention", (8, 2), (2, 1, 8)),
    ("RNNCell", (8, 8), ROWS),
    ("GRUCell", (8, 8), ROWS),
    ("LSTMCell", (8, 8), ROWS),
    ("LSTM", (8, 8), ROWS),
]


def call(
    layers: object, name: str, arguments: tuple[object, ...], x: Tensor
) -> Callable[[], object]:
    layer = getattr(layers, name)(*arguments).eval()
    inputs = (
        [x.real.long().clamp(0, 7)]
        if name == "Embedding"
        else [x] * (3 if "Attention" in name else 1)
    )
    return partial(layer, *inputs)


def cell(linear: Callable[..., nn.Module]) -> Callable[[], object]:
    """Ten steps of a cell that a user wrote, on linear layers of this kind."""
    given, kept = (linear(32, 32, dtype=torch.complex64) for _ in range(2))
    x = torch.randn(10, 1, 32, dtype=torch.complex64).unbind()

    def run() -> Tensor:
        h = x[0]
        for frame in x:
            h = given(frame) + kept(h)
        return h

    return run


def pairs() -> Iterator[tuple[str, Callable[[], object], Callable[[], object]]]:
    for name, arguments, shape in LAYERS:
        x = torch.randn(shape, dtype=torch.complex64)
        yield name, call(nn, name, arguments, x.real.contiguous()), call(ck.nn, name, arguments, x)
    yield "a cell on `Linear`, against torch's complex one", cell(nn.Linear), cell(ck.nn.Linear)


def rows(seconds: float) -> Iterator[stored.Row]:
    for title, theirs, ours in pairs():
        times = timing.interleave({"torch": theirs, "ours": ours}, torch.device("cpu"), seconds)
        yield title, 1e6 * times["torch"], 1e6 * times["ours"], times["ours"] / times["torch"]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each row")
    parser.add_argument("--out", type=Path, help="a JSON file for the times")
    options = parser.parse_args()
    columns = {"Layer": "", "Torch, us": "{:.1f}", "Ours, us": "{:.1f}", "Ratio": "{:.2f}"}
    stored.save(options.out, columns, rows(options.seconds))


if __name__ == "__main__":
    main()
