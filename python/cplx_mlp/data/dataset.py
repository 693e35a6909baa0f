"""A data set in memory, and how it is split and scaled."""

import functools
import hashlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from cplx_mlp.encoding import Encoding, Label, Scaling, kind

VALIDATION_SHARE = 0.1
TEST_SHARE = 0.2


class Split(NamedTuple):
    """Samples of shape (n, features), and their class numbers or targets (n, outputs)."""

    x: Tensor
    y: Tensor


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits as the files hold them, and the scaling that brings them near unit size."""

    name: str
    train: Split
    validation: Split
    test: Split
    encoding: Encoding
    #: How a user's files were read, and what may be amiss in them.
    account: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    _scaled: dict[object, list[Split]] = field(default_factory=dict, init=False, repr=False)

    def scaled(self, dtype: torch.dtype, device: torch.device) -> list[Split]:
        """The three splits as a model of `dtype` reads them. Kept, since studies ask often."""
        targets = self.encoding.targets
        key = (dtype if self.is_complex or targets else dtype.to_real(), device)
        if key not in self._scaled:
            self._scaled[key] = [
                Split(
                    self.encoding.apply(x, dtype).to(device),
                    (targets.apply(y, dtype) if targets else y).to(device),
                )
                for x, y in (self.train, self.validation, self.test)
            ]
        return self._scaled[key]

    @property
    def features(self) -> int:
        return self.train.x.shape[1]

    @property
    def classes(self) -> int:
        return len(self.encoding.labels)

    def outputs(self, dtype: torch.dtype) -> int:
        """How many a model needs whose weights are of `dtype`."""
        return self.encoding.targets.width(dtype) if self.encoding.targets else self.classes

    @property
    def is_complex(self) -> bool:
        return self.train.x.is_complex()

    def __str__(self) -> str:
        sizes = [f"{len(split.y):,}" for split in (self.train, self.validation, self.test)]
        goal = f"{self.classes:,} classes"
        if targets := self.encoding.targets:
            goal = _count(self.classes, f"{kind(targets.shift.is_complex())} target")
        return (
            f"{sizes[0]} training, {sizes[1]} validation and {sizes[2]} test samples of "
            f"{_count(self.features, f'{kind(self.is_complex)} value')}; {goal}"
        )

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the contents: a file that changes under one name is other data."""
        digest = hashlib.sha256()
        for tensor in (*self.train, *self.validation, *self.test):
            digest.update(str(tuple(tensor.shape)).encode())
            digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()[:16]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def assemble(
    name: str,
    train: Split,
    test: Split | None,
    labels: tuple[Label, ...],
    *,
    scale: float | None = None,
    validation: Split | None = None,
) -> Dataset:
    """Hold out the splits that are not given; then fix the scaling.

    Inputs are divided by `scale`, or else standardised by feature on the training split. So are
    the targets of a regression, whose `labels` name them.
    """
    regression = train.y.ndim == 2
    classes = torch.zeros(len(train.y)) if regression else train.y
    # Rows are chosen first and copied once, since the data may fill much of the memory.
    rows, given = torch.arange(len(train.y)), []
    for split, share in ((test, TEST_SHARE), (validation, VALIDATION_SHARE)):
        if split is None:
            held = _hold_out(name, classes[rows], share)
            split, rows = Split(train.x[rows[held]], train.y[rows[held]]), rows[~held]
        given.append(split)
    test, validation = given
    if len(rows) < len(train.y):
        train = Split(train.x[rows], train.y[rows])
    for values, noun in [(train.x, "sample"), *[(train.y, "target")] * regression]:
        if torch.equal(values, values[:1].expand_as(values)):
            raise ValueError(
                f"{name}: every training {noun} is the same; there is nothing to learn"
            )
    if scale is None:
        shift, spread = _moments(train.x)
    else:
        spread = torch.full(train.x.shape[1:], scale, dtype=torch.float64)
        shift = torch.zeros_like(spread, dtype=torch.promote_types(train.x.dtype, spread.dtype))
    encoding = Encoding(shift, spread, labels)
    if regression:
        encoding = replace(encoding, head="linear", targets=Scaling(*_moments(train.y)))
    return Dataset(name, train, validation, test, encoding)


def _hold_out(name: str, classes: Tensor, share: float) -> Tensor:
    """Mark the same share of each class, the same way on every run; never a class's last sample."""
    order = torch.randperm(len(classes), generator=torch.Generator().manual_seed(0))
    order = order[classes[order].argsort(stable=True)]
    by_class = classes[order]
    # Not the first of its class.
    spare = order[1:][by_class[1:] == by_class[:-1]]
    if len(spare) == 0:
        raise ValueError(
            f"{name}: too few samples of each class to hold any out for validation and testing "
            "(if the targets are quantities, pass --task regress)"
        )
    count = min(len(spare), max(1, round(share * len(order))))
    held = torch.zeros(len(order), dtype=torch.bool)
    held[spare[((torch.arange(count).double() + 0.5) * len(spare) / count).long()]] = True
    return held


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean, and its standard deviation or a tenth of its peak if that is more.

    The peak keeps a feature that is rarely set from being blown up. A constant one keeps its size.
    """
    wide = torch.complex128 if x.is_complex() else torch.float64
    blocks = x.split(max(1, 2**18 // x.shape[1]))
    # Measured from the first sample, a constant feature has a spread of exactly zero.
    origin = x[0].to(wide)
    mean = torch.stack([(block.to(wide) - origin).sum(0) for block in blocks]).sum(0) / len(x)
    mean += origin
    squares, peak = torch.zeros(2, x.shape[1], dtype=torch.float64)
    for block in blocks:
        distance = (block.to(wide) - mean).abs()
        squares += distance.square().sum(0)
        peak = peak.maximum(distance.amax(0))
    spread = (squares / len(x)).sqrt().maximum(peak / 10)
    return mean, torch.where(spread > 0, spread, 1.0)
