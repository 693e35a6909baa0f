"""Times a training step of public models: untouched, accelerated, and compiled both ways."""

import argparse
import math
import sys
from pathlib import Path

import torch
from torch._inductor.utils import fresh_cache

import cplx_kernels as ck
from bench import stored
from bench.public_models import MODELS, copies_in

COLUMNS = {
    "Model": "",
    "Untouched": "{:.0f} ms",
    "`ck.accelerate`": "{:.2f}x",
    "`torch.compile`": "{:.2f}x",
    "`ck.compile`": "{:.2f}x",
    "Its error": "{:.0e}",
    "Its first call": "{:.0f} s",
}


def row_of(name: str, root: Path, device: torch.device) -> stored.Row:
    torch.manual_seed(0)
    model, inputs = MODELS[name][1](root)
    inputs = tuple(x if x is None else x.to(device) for x in inputs)
    with fresh_cache():
        report = ck.speed_report(model.to(device), inputs)
    print(f"\n{name}\n{report}\n", file=sys.stderr, flush=True)
    untouched, *others = report.ways
    ratios = ["fails" if way.failure else untouched.seconds / way.seconds for way in others]
    ours = others[-1]
    figures = [
        None if math.isnan(figure) else figure for figure in (ours.error, ours.compile_seconds)
    ]
    return name, 1000 * untouched.seconds, *ratios, *figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "copies", type=Path, help="folder with a clone of each repository. Their code is run"
    )
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--out", type=Path, help="JSON file to write")
    options = parser.parse_args()
    roots = copies_in(options.copies, options.model or MODELS)
    rows = (row_of(name, root, options.device) for name, root in roots.items())
    stored.save(options.out, COLUMNS, rows, options.device)


if __name__ == "__main__":
    main()
