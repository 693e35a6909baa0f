"""Times pairs of calls, plain torch's and ours, and prints a table of them."""

import argparse
import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from cplx_kernels._cli import environment
from cplx_kernels._cli.bench import contention, results, timing

Call = Callable[[], Sequence[Tensor]]
#: A title, plain torch's call, and ours.
Pair = tuple[str, Call, Call]


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each row")
    parser.add_argument("--out", type=Path, help="a JSON file for the times")
    return parser.parse_args()


def report(pairs: Iterable[Pair], limit: float, options: argparse.Namespace) -> None:
    """A pair is timed only if its results agree to within `limit`, in the relative norm."""
    machine, seconds = environment.summary(options.device), {}
    print(f"{machine}\n| | Plain torch | Ours | Speed-up |\n|---|---|---|---|")
    for title, theirs, ours in pairs:
        for right, found in zip(theirs(), ours(), strict=True):
            if not (found - right).norm() <= limit * right.norm():
                raise SystemExit(f"{title} differs from plain torch")
        times = timing.interleave({"torch": theirs, "ours": ours}, options.device, options.seconds)
        seconds[title], ratio = times, times["torch"] / times["ours"]
        cells = [results.figure(1e3 * time, "{:.1f} ms") for time in times.values()]
        print("|", " | ".join([title, *cells, results.figure(ratio, "{:.2f}x")]), "|", flush=True)
        if math.isnan(ratio):
            raise SystemExit(contention.NOTICE)
    if options.out:
        options.out.write_text(json.dumps({"machine": machine, "seconds": seconds}) + "\n")
