"""Does a genetic search learn faster on canonical or aligned weights?

    python examples/genetic_search.py --out docs/results

A student learns a random teacher of its own size. Every way of pairing the parents' units meets the
same teachers and the same first populations.
"""

import argparse
import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from rich.progress import track
from scipy.optimize import linear_sum_assignment
from scipy.stats import ttest_1samp

import cplx_kernels as ck
from cplx_kernels._traits import Symmetry
from cplx_mlp.canonical._forms import sort_keys, standard_turns
from cplx_mlp.canonical._matching import fit
from cplx_mlp.canonical._symmetry import symmetry_of

INPUTS, UNITS, SAMPLES, POPULATION = 2, 4, 64, 64
#: The mean squared error to reach, as a share of the variance of the teacher's output.
GOAL = 0.01
TASKS = [
    ("real", "tanh"),
    ("real", "gaussian"),
    ("real", "lorentzian"),
    ("real", "odd_rational"),
    ("complex", "gaussian"),
    ("complex", "odd_rational"),
]
OPERATORS = ["blend", "swap"]
PAIRINGS = ["plain", "canonical", "aligned"]
VARIANTS = [("none", "plain"), *itertools.product(OPERATORS, PAIRINGS)]
#: (field, activation, operator, pairing) -> the result of `search` for each seed
Counts = dict[tuple[str, ...], list[int | None]]


@dataclass
class Task:
    """A genome is (UNITS, INPUTS + 2): each unit's weights, bias and outgoing weight."""

    real: bool
    activation: str
    random: np.random.Generator

    def __post_init__(self) -> None:
        self.symmetry = symmetry_of(self.activation, real=self.real)
        x = torch.from_numpy(self.normal(SAMPLES, INPUTS)).to(torch.complex64)
        self.x = x.real.contiguous() if self.real else x
        self.y = self.outputs(self.normal(1, UNITS, INPUTS + 2))

    def normal(self, *shape: int) -> np.ndarray:
        if self.real:
            return self.random.standard_normal(shape) + 0j
        return self.random.standard_normal((*shape, 2)).view(complex)[..., 0] / 2**0.5

    def outputs(self, genomes: np.ndarray) -> np.ndarray:
        """The whole population's hidden layer is one batched fused product."""
        genes = torch.from_numpy(genomes).to(torch.complex64).mT
        hidden = ck.matmul(self.x, genes[:, :-2], genes[:, -2:-1], self.activation)
        return ck.matmul(hidden, genes[:, -1:].mT)[..., 0].numpy()

    def losses(self, genomes: np.ndarray) -> np.ndarray:
        """Taking the variance of the error gives every student its best output bias."""
        return (self.outputs(genomes) - self.y).var(axis=1) / self.y.var()


def turned(symmetry: Symmetry, genomes: np.ndarray, turns: np.ndarray) -> np.ndarray:
    result = genomes * turns[..., None]
    result[..., -1] = genomes[..., -1] / (turns if symmetry.odd else 1)
    return result


def canonical(symmetry: Symmetry, genomes: np.ndarray) -> np.ndarray:
    """The turns and order of `canonical.canonicalize`, for a whole population."""
    genomes = turned(symmetry, genomes, standard_turns(symmetry, genomes[..., :-1]))
    return np.take_along_axis(genomes, sort_keys(genomes[..., :-1]).argsort()[..., None], axis=1)


def aligned(symmetry: Symmetry, genomes: np.ndarray, to: np.ndarray) -> np.ndarray:
    """The turns and order of `canonical.align`, for a whole population."""
    outgoing = to[..., :, None, -1].conj() * genomes[..., None, :, -1]
    score, turn, _ = fit(symmetry, to[..., :-1], genomes[..., :-1], outgoing)
    order = np.array([linear_sum_assignment(each, maximize=True)[1] for each in score])[..., None]
    turns = np.take_along_axis(turn, order, axis=2)[..., 0]
    return turned(symmetry, np.take_along_axis(genomes, order, axis=1), turns)


def breed(task: Task, ranked: np.ndarray, operator: str, pairing: str) -> np.ndarray:
    """Parents win tournaments of two. A child mixes them, then takes a step of random size."""
    random = task.random
    if pairing == "canonical":
        ranked = canonical(task.symmetry, ranked)
    mothers, fathers = ranked[random.integers(POPULATION, size=(2, 2, POPULATION)).min(axis=0)]
    if pairing == "aligned":
        fathers = aligned(task.symmetry, fathers, to=mothers)
    if operator == "blend":  # each weight from the line through the parents' weights
        share = random.uniform(-0.25, 1.25, mothers.shape)
    elif operator == "swap":  # each whole unit from one parent
        share = random.integers(2, size=(POPULATION, UNITS, 1))
    else:
        share = np.zeros(())
    steps = 10 ** random.uniform(-2.5, -0.5, (POPULATION, 1, 1))
    return mothers + share * (fathers - mothers) + steps * task.normal(*mothers.shape)


def search(task: Task, operator: str, pairing: str, budget: int) -> int | None:
    """The evaluations that it took to reach the goal, or None. The best of all ages survive."""
    genomes = task.normal(POPULATION, UNITS, INPUTS + 2)
    losses = task.losses(genomes)
    for evaluations in range(POPULATION, budget + 1, POPULATION):
        if losses.min() <= GOAL:
            return evaluations
        best = losses.argsort()[:POPULATION]
        children = breed(task, genomes[best], operator, pairing)
        genomes = np.concatenate([genomes[best], children])
        losses = np.concatenate([losses[best], task.losses(children)])
    return None


def report(counts: Counts, budget: int) -> None:
    """Print medians (and failures), then each pairing's cost against plain crossover."""

    def cell(values: list[int | None]) -> str:
        median = np.median([n or np.inf for n in values])
        return f"{median:,.0f} ({values.count(None)})".replace("inf", "-")

    print("| Units | " + " | ".join(", ".join(variant) for variant in VARIANTS) + " |")
    print("|---" * (len(VARIANTS) + 1) + "|")
    for task in TASKS:
        cells = " | ".join(cell(counts[*task, *variant]) for variant in VARIANTS)
        print(f"| {task[0]} `{task[1]}` | {cells} |")
    # A failure counts as the budget. A seed's tasks share random numbers, so they are one sample.
    logs = {key: np.log([n or budget for n in values]) for key, values in counts.items()}
    fields = dict(TASKS)
    for field, operator, pairing in itertools.product(fields, OPERATORS, PAIRINGS[1:]):
        tasks = [task for task in TASKS if task[0] == field]
        gaps = np.mean(
            [logs[*t, operator, pairing] - logs[*t, operator, "plain"] for t in tasks], 0
        )
        low, high = np.exp(ttest_1samp(gaps, 0).confidence_interval())
        ratio = f"{np.exp(gaps.mean()):.2f} ({low:.2f}-{high:.2f})"
        print(f"{field}, {operator}, {pairing}: {ratio} times the evaluations of plain")


def plot(counts: Counts, budget: int) -> Figure:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    grid = figure.subplots(len(OPERATORS), len(TASKS), sharex=True, sharey=True)
    spent = np.geomspace(4 * POPULATION, budget, 200)
    for axes, (operator, task) in zip(grid.flat, itertools.product(OPERATORS, TASKS), strict=True):
        lines = {pairing: counts[*task, operator, pairing] for pairing in PAIRINGS}
        for label, values in (lines | {"no crossover": counts[*task, "none", "plain"]}).items():
            done = np.mean([spent >= (n or np.inf) for n in values], axis=0)
            axes.semilogx(spent, done, "-" if label in lines else "k:", label=label)
        axes.set_title(f"{' '.join(task)}\n{operator}", fontsize=10)
    grid[0, -1].legend(fontsize=8)
    figure.supxlabel("evaluations")
    figure.supylabel("share of searches at the goal")
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=32)
    parser.add_argument("--budget", type=int, default=51_200, help="evaluations a search")
    parser.add_argument("--out", type=Path, required=True, help="folder for the data and the plot")
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)

    counts = {}
    for (field, activation), variant in track(list(itertools.product(TASKS, VARIANTS))):
        tasks = (
            Task(field == "real", activation, np.random.default_rng(seed))
            for seed in range(options.seeds)
        )
        counts[field, activation, *variant] = [search(t, *variant, options.budget) for t in tasks]

    results = {
        "format_version": 1,
        "torch": torch.__version__,
        "backend": ck.backend_for(torch.zeros(1, dtype=torch.complex64)),
        "goal": GOAL,
        "budget": options.budget,
        "evaluations": {" ".join(key): values for key, values in counts.items()},
    }
    (options.out / "genetic_search.json").write_text(json.dumps(results) + "\n")
    plot(counts, options.budget).savefig(options.out / "genetic_search.png", dpi=80)
    report(counts, options.budget)


if __name__ == "__main__":
    main()
