"""Times a training step of public models: untouched, accelerated, and compiled both ways."""

import argparse
from pathlib import Path

import torch
from public_models import MODELS

import cplx_kernels as ck
from cplx_kernels._cli import environment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "copies", type=Path, help="folder with a clone of each repository. Their code is run"
    )
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    options = parser.parse_args()
    print(environment.summary(options.device), flush=True)
    for name in options.model or MODELS:
        repository, build = MODELS[name]
        root = options.copies / repository.partition("/")[2]
        if not root.is_dir():
            print(f"\n{name} is left out: clone github.com/{repository} into {root}")
            continue
        torch.manual_seed(0)
        model, inputs = build(root)
        inputs = tuple(x if x is None else x.to(options.device) for x in inputs)
        print(f"\n{name}\n{ck.speed_report(model.to(options.device), inputs)}", flush=True)


if __name__ == "__main__":
    main()
