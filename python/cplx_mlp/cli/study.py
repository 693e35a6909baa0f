"""`cplx-mlp study`"""

import itertools
import os
from collections import deque
from pathlib import Path
from typing import Annotated, Literal

import torch
import typer

from cplx_kernels._traits import row_of
from cplx_mlp import data as datasets
from cplx_mlp.cli import options, outputs
from cplx_mlp.recipes import RECIPES
from cplx_mlp.study import grid, paper, tables
from cplx_mlp.study.store import Store
from cplx_mlp.terminal import printable, progress_bar, say

_OUT = Path("runs/study")
_ACTIVATIONS = ",".join(paper.ACTIVATIONS)


def study(
    experiment: Annotated[
        str, typer.Option(help="1: a fixed width. 2: a budget of 500,000 real parameters.")
    ] = "1,2",
    data: Annotated[
        str, typer.Option(help="Built-in data sets or files of labelled samples.")
    ] = ",".join(paper.DATA_SETS),
    k: Annotated[str, typer.Option(help="Depths: even, for k + 1 layers of hidden units.")] = (
        ",".join(map(str, paper.DEPTHS))
    ),
    activation: options.Activation = _ACTIVATIONS,
    models: Annotated[
        Literal["both", "complex", "real"], typer.Option(help="Which of each pair to train.")
    ] = "both",
    seeds: Annotated[int | None, typer.Option(min=1, help="Runs a cell.", show_default="1")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Of a run.", show_default="10")] = None,
    paper_protocol: Annotated[
        bool, typer.Option("--paper-protocol", help="10 seeds of 100 epochs, unless given.")
    ] = False,
    recipe: options.Recipe = "stable",
    head: options.Head = "softmax",
    batch_size: Annotated[int, typer.Option(min=1, help="Samples a step.")] = 128,
    data_dir: options.DataDir = datasets.DEFAULT_DIR,
    device: options.Device = None,
    out: Annotated[Path, typer.Option(help="Folder for the runs, tables and plots.")] = _OUT,
) -> None:
    """Run Mönning and Manandhar's two experiments, or any slice of them.

    The first four options take lists, with commas. Each finished run is stored at once: repeat the
    command to resume, or give another slice to add to the same tables. To share the grid among
    ranks, use: torchrun --nproc-per-node N -m cplx_mlp study
    """
    from cplx_mlp.study import report  # matplotlib is slow to import.

    experiments = options.integers("--experiment", experiment, least=1)
    if max(experiments, default=1) > 2:
        raise ValueError(f"--experiment is {experiment!r}; the experiments are 1 and 2")
    for name in (activations := _names(activation)):
        row_of(name)
    sides = {"both": (False, True), "complex": (False,), "real": (True,)}[models]
    seeds = seeds or (paper.SEEDS if paper_protocol else 1)
    epochs = epochs or (paper.EPOCHS if paper_protocol else 10)
    axes = (range(seeds), sides, experiments, options.integers("--k", k, least=0), activations)
    plan = dict.fromkeys(
        (grid.Cell(number, depth, name, real), seed)
        for seed, real, number, depth, name in itertools.product(*axes)
    )
    sources = [data] if Path(data).is_file() else _names(data)
    if not plan or not sources:
        raise ValueError("--experiment, --data, --k and --activation each need at least one value")
    target = options.device(device)
    common = {"recipe": recipe, "head": head, "epochs": epochs, "batch_size": batch_size}
    # All the data is read first, so that a bad file shows now and not hours in.
    loaded = (
        datasets.load(name, data_dir, datasets.Selection(task="classify")) for name in sources
    )
    jobs = deque(job for dataset in loaded for job in grid.jobs(dataset, plan, **common))
    out = outputs.make_folder(out)
    # A study makes "runs" before it writes a report, so a report without it is someone else's.
    if (taken := [name for name in report.FILES if (out / name).exists()]) and not (
        out / "runs"
    ).exists():
        raise ValueError(f"{out / taken[0]} exists, and is not from a study; choose another --out")
    store = Store(outputs.make_folder(out / "runs"))
    store.records()
    _work_through(jobs, store, target)
    protocol = tables.Protocol(recipe, RECIPES[recipe].revision, head, epochs, batch_size)
    report.write(store, protocol, out)
    say(f"tables and plots are in {out}")


def _work_through(jobs: deque[grid.Job], store: Store, device: torch.device) -> None:
    """Run this rank's share. Jobs are dropped as they go, and with them each data set."""
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    # Shares are cut from the whole grid, which all ranks agree on whenever they start.
    share = deque(itertools.islice(jobs, rank, None, ranks))
    jobs.clear()
    jobs.extend(job for job in share if not store.has(job.identity()))
    prefix = f"rank {rank}: " if ranks > 1 else ""
    say(f"{prefix}{len(jobs)} runs to do, {len(share) - len(jobs)} already stored")
    share.clear()
    with progress_bar(disable=rank > 0) as progress:
        task = progress.add_task("study", total=len(jobs))
        for done in range(len(jobs)):
            progress.update(task, completed=done, description=printable(str(job := jobs.popleft())))
            metrics = grid.run(job, store, device, lambda s: progress.advance(task, s))["metrics"]
            failure = metrics["failure"]
            result = f"failed: {failure}" if failure else f"{metrics['test_accuracy']:.4f}"
            say(f"{prefix}{job}: {result}")


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
