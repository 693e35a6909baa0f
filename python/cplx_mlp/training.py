"""Train one model."""

import math
import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch

import cplx_kernels as ck
from cplx_mlp import capacity, scores
from cplx_mlp.checkpoint import Checkpoint
from cplx_mlp.data import Dataset, Split
from cplx_mlp.diagnostic import WeightMeans, weight_means
from cplx_mlp.model import MLP
from cplx_mlp.recipes import RECIPES
from cplx_mlp.scores import accuracy
from cplx_mlp.step import NonFinite, step

FORMAT_VERSION = 1
_CALIBRATION_SAMPLES = 2048
# The weights, their gradient, Adam's two moments and the best epoch's checkpoint.
_COPIES_OF_THE_WEIGHTS = 5


@dataclass(frozen=True)
class Settings:
    """All that decides a run, besides the data."""

    hidden: tuple[int, ...]
    activation: str = "relu"
    real: bool = False
    head: str = "softmax"
    recipe: str = "stable"
    epochs: int = 10
    batch_size: int = 128
    rate_scale: float = 1.0
    seed: int = 0


@dataclass
class Run:
    """A finished run. One that went non-finite has a `failure`, and no scores."""

    settings: Settings
    model: MLP
    failure: str | None = None
    validation_score: float | None = None
    test_score: float | None = None
    kept_epoch: int | None = None
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    #: Before training, then after each epoch.
    weights: list[WeightMeans] = field(default_factory=list)

    @property
    def metric(self) -> scores.Metric:
        return scores.NMSE if self.settings.head == "linear" else scores.ACCURACY

    @property
    def test_accuracy(self) -> float | None:
        return self.test_score if self.metric is scores.ACCURACY else None

    def metrics(self) -> dict[str, Any]:
        weight = self.model._linears[0].weight
        by_epoch = "accuracies" if self.metric is scores.ACCURACY else "nmses_db"
        return {
            "format_version": FORMAT_VERSION,
            f"test_{self.metric.key}": self.test_score,
            f"validation_{self.metric.key}": self.validation_score,
            "failure": self.failure,
            "real_parameters": capacity.real_parameters(self.model),
            "sizes": self.model.sizes,
            "backend": "torch" if self.settings.real else ck.backend_for(weight),
            "kept_epoch": self.kept_epoch,
            "seconds": round(self.seconds, 2),
            "settings": asdict(self.settings),
            "losses": self.losses,
            f"validation_{by_epoch}": self.validation_scores,
            "weights": self.weights,
        }


def default_batch_size(data: Dataset) -> int:
    """128, or less where that would leave a small data set with few steps an epoch."""
    return min(128, max(8, len(data.train.y) // 50))


def checked_sizes(
    data: Dataset, hidden: Sequence[int], real: bool, device: torch.device
) -> list[int]:
    """The model's sizes, unless training it cannot fit in the device's memory."""
    sizes = [data.encoding.width(_dtype(real)), *hidden, data.outputs(_dtype(real))]
    needed = _COPIES_OF_THE_WEIGHTS * capacity.weight_count(sizes) * (4 if real else 8)
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    elif hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    else:  # Windows promises no memory that it lacks, so there the allocation itself fails.
        return sizes
    if needed > memory:
        raise ValueError(
            f"training layers of sizes {sizes} takes at least {needed >> 30:,} GiB, but {device} "
            f"has {memory >> 30:,} GiB; narrower hidden layers are needed"
        )
    return sizes


def train(
    data: Dataset,
    settings: Settings,
    device: torch.device | str = "cpu",
    advance: Callable[[float], None] = lambda share: None,
) -> Run:
    """`advance` is told each further share of the work, which sums to 1 unless the run fails."""
    started = time.perf_counter()
    recipe = RECIPES[settings.recipe]
    sizes = checked_sizes(data, settings.hidden, settings.real, torch.device(device))
    dtype, targets = _dtype(settings.real), data.encoding.targets
    output = "abs2" if targets is None else None if targets.shift.is_complex() else "real"
    settings = replace(settings, head="linear") if targets else settings
    training, validation, test = data.scaled(dtype, torch.device(device))
    # Drawn on the CPU, so that a seed means the same start and order on every device.
    order = torch.Generator().manual_seed(settings.seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        model = MLP(
            sizes, settings.activation, output=None if settings.real else output, dtype=dtype
        )
        sample = torch.randperm(len(training.y))[:_CALIBRATION_SAMPLES]
        groups = recipe.start(model, training.x[sample].cpu())
    model.to(device)
    model.encoding = replace(data.encoding, head=settings.head)
    optimizer = ck.optim.Adam(groups)
    rates = [group["lr"] * settings.rate_scale for group in optimizer.param_groups]

    run = Run(settings, model, weights=[weight_means(model)])
    checkpoint = Checkpoint(model)

    def score_on(scaled: Split, raw: Split) -> float:
        if targets is None:
            return accuracy(model, scaled)
        return scores.nmse_db(scores.predictions(model, scaled.x), raw.y)

    batches = math.ceil(len(training.y) / settings.batch_size)
    steps = settings.epochs * batches
    try:
        for epoch in range(1, settings.epochs + 1):
            shuffled = torch.randperm(len(training.y), generator=order).to(device)
            losses = []
            for batch, rows in enumerate(shuffled.tensor_split(batches), 1):
                share = recipe.schedule(((epoch - 1) * batches + batch - 0.5) / steps)
                for group, rate in zip(optimizer.param_groups, rates, strict=True):
                    group["lr"] = share * rate
                x, y = training.x.index_select(0, rows), training.y.index_select(0, rows)
                losses.append(step(model, optimizer, recipe, settings.head, x, y))
                advance(1 / steps)
            means = weight_means(model)
            if not math.isfinite(means["abs"]):
                raise NonFinite("the weights")
            run.weights.append(means)
            run.losses.append(statistics.fmean(losses))
            run.validation_scores.append(score_on(validation, data.validation))
            score = run.metric.sign * run.validation_scores[-1]
            if recipe.keeps_best and checkpoint.diverged(losses, score):
                checkpoint.restore()
                optimizer.state.clear()
                rates = [rate / 2 for rate in rates]
            elif not recipe.keeps_best or score >= checkpoint.score:
                checkpoint.keep(epoch, losses, score)
    except NonFinite as where:
        run.failure = f"non-finite values in {where}, at epoch {epoch}, batch {batch}"
    else:
        checkpoint.restore()
        run.kept_epoch = checkpoint.epoch
        run.validation_score = score_on(validation, data.validation)
        run.test_score = score_on(test, data.test)
    run.seconds = time.perf_counter() - started
    return run


def _dtype(real: bool) -> torch.dtype:
    return torch.float32 if real else torch.complex64
