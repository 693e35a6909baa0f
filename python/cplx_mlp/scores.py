"""How well a model does, and what it has to beat: a blind guess, and linear least squares."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cplx_mlp import heads
from cplx_mlp.data import Dataset, Split
from cplx_mlp.model import MLP

#: An exact fit and an overflow are reported as -300 and 300 dB, since JSON has no infinity.
_DB_LIMIT = 300.0
#: Least squares takes memory quadratic in the features, and time cubic.
MAX_BASELINE_FEATURES = 4096


class Metric(NamedTuple):
    #: As it stands in the JSON files, after "test_" or "validation_".
    key: str
    name: str
    unit: str
    digits: int
    #: 1 if more is better, and else -1.
    sign: int

    def text(self, score: float | None) -> str:
        return "-" if score is None else f"{score:.{self.digits}f} {self.unit}".rstrip()

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


ACCURACY = Metric("accuracy", "accuracy", "", 4, 1)
NMSE = Metric("nmse_db", "NMSE", "dB", 2, -1)


def accuracy(model: MLP, split: Split) -> float:
    """On scaled inputs. A sample whose outputs are not finite counts as wrong."""
    return int((predictions(model, split.x) == split.y.cpu()).sum()) / len(split.y)


def predictions(model: MLP, x: Tensor) -> Tensor:
    """For scaled inputs: class numbers, or a regression's targets in their own units."""
    targets = model.encoding.targets if model.encoding else None
    decode = targets.undo if targets else heads.classify
    return torch.cat([decode(outputs).cpu() for outputs in heads.outputs_of(model, x)])


def nmse_db(predicted: Tensor, y: Tensor) -> float:
    """10 log10(sum |predicted - y|^2 / sum |y|^2), over all the samples and targets."""
    y = y.to(predicted.dtype)
    return decibels(energy(predicted - y), energy(y))


def energy(values: Tensor) -> float:
    return float(values.abs().double().square().sum())


def decibels(error: float, power: float) -> float:
    if error == 0:
        return -_DB_LIMIT
    if power == 0 or not math.isfinite(error):
        return _DB_LIMIT
    return max(-_DB_LIMIT, min(_DB_LIMIT, 10 * (math.log10(error) - math.log10(power))))


class Guess(NamedTuple):
    """The test score of the best answer that ignores the input, and how far luck can add to it."""

    score: float
    luck: float

    def is_beaten_by(self, score: float | None, metric: Metric) -> bool:
        return score is not None and metric.sign * (score - self.score) > self.luck


def guess(data: Dataset) -> Guess:
    """The commonest class, or the mean target. Luck is about two standard errors."""
    y, targets = data.test.y, data.encoding.targets
    if targets is not None:
        score = nmse_db(targets.shift.expand(y.shape), y)
        return Guess(score, 10 * math.log10(1 + 2 / math.sqrt(len(y))))
    share = int(y.bincount().max()) / len(y)
    return Guess(share, 2 * math.sqrt(share * (1 - share) / len(y)))


def least_squares(data: Dataset) -> float | None:
    """The test NMSE of the best affine map on the training split, unless the features are many.

    The map is complex-linear if the targets are complex, and else reads (re, im) pairs.
    """
    encoding, targets = data.encoding, data.encoding.targets
    if targets is None or data.features > MAX_BASELINE_FEATURES:
        return None
    dtype = targets.shift.dtype

    def design(x: Tensor) -> Tensor:  # The scaling centres it, so it needs no column of ones.
        return encoding.apply(x, dtype).to(dtype)

    width = encoding.width(dtype)
    gram, moments = torch.zeros(width, width + data.classes, dtype=dtype).tensor_split([width], 1)
    for x, y in zip(*(part.split(heads.BATCH) for part in data.train), strict=True):
        rows = design(x)
        gram += rows.mH @ rows
        moments += rows.mH @ targets.apply(y, dtype)
    weight = torch.linalg.pinv(gram, hermitian=True) @ moments
    fitted = torch.cat([design(x) @ weight for x in data.test.x.split(heads.BATCH)])
    return nmse_db(targets.undo(fitted), data.test.y)
