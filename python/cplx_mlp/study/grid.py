"""The cells of the study, and the runs that fill them."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

import torch

from cplx_mlp import capacity, training
from cplx_mlp.data import Dataset
from cplx_mlp.recipes import RECIPES
from cplx_mlp.study import paper
from cplx_mlp.study.store import Record, Store


class Cell(NamedTuple):
    """Experiment 1 matches capacity at a fixed width, and experiment 2 at a fixed budget."""

    experiment: int
    k: int
    activation: str
    real: bool

    def hidden(self, data: Dataset) -> tuple[int, ...]:
        rule = capacity.matched_sizes if self.experiment == 1 else capacity.budget_sizes
        size = paper.WIDTHS.get(data.name, 64) if self.experiment == 1 else paper.BUDGET
        shape = (data.features, data.classes, self.k, size)
        return tuple(rule(*shape, complex=not self.real, complex_input=data.is_complex)[1:-1])


class Job(NamedTuple):
    data: Dataset
    cell: Cell
    settings: training.Settings

    def __str__(self) -> str:
        experiment, k, activation, real = self.cell
        return (
            f"{self.data.name}, experiment {experiment}, k={k}, {activation}, "
            f"{'real' if real else 'complex'}, seed {self.settings.seed}"
        )

    def identity(self) -> dict[str, Any]:
        """All that decides the result, up to rounding. Only a run with the same is the same run."""
        return {
            "data": self.data.name,
            "fingerprint": self.data.fingerprint,
            "experiment": self.cell.experiment,
            "k": self.cell.k,
            "revision": RECIPES[self.settings.recipe].revision,
        } | asdict(self.settings)


def jobs(data: Dataset, plan: Iterable[tuple[Cell, int]], **common: Any) -> list[Job]:
    """A job for each (cell, seed). `common` holds the settings that they all share."""
    return [
        Job(
            data,
            cell,
            training.Settings(cell.hidden(data), cell.activation, cell.real, seed=seed, **common),
        )
        for cell, seed in plan
    ]


def run(job: Job, store: Store, device: torch.device, advance: Callable[[float], None]) -> Record:
    """Train, and store the result at once. A failed run is a result too."""
    metrics = training.train(job.data, job.settings, device, advance).metrics()
    return store.put(job.identity(), metrics)
