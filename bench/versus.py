"""Times pairs of calls, plain torch's and ours, and prints a table of them."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from bench import stored
from cplx_kernels._cli.bench import timing

Call = Callable[[], Sequence[Tensor]]
#: A title, plain torch's call, and ours.
Pair = tuple[str, Call, Call]


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each row")
    parser.add_argument("--out", type=Path, help="a JSON file for the times")
    return parser.parse_args()


def rows(pairs: Iterable[Pair], limit: float, options: argparse.Namespace) -> Iterator[stored.Row]:
    for title, theirs, ours in pairs:
        for right, found in zip(theirs(), ours(), strict=True):
            if not (found - right).norm() <= limit * right.norm():
                raise SystemExit(f"{title} differs from plain torch")
        times = timing.interleave({"torch": theirs, "ours": ours}, options.device, options.seconds)
        yield title, 1e3 * times["torch"], 1e3 * times["ours"], times["torch"] / times["ours"]


def report(pairs: Iterable[Pair], limit: float, options: argparse.Namespace) -> None:
    """A pair is timed only if its results agree to within `limit`, in the relative norm."""
    columns = {"": "", "Plain torch, ms": "{:.1f}", "Ours, ms": "{:.1f}", "Speed-up": "{:.1f}x"}
    stored.save(options.out, columns, rows(pairs, limit, options), options.device)
