"""A classification data set in memory, and how it is split and scaled."""

import functools
import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from cplx_mlp.encoding import Encoding, Label

VALIDATION_SHARE = 0.1
TEST_SHARE = 0.2


class Split(NamedTuple):
    """Samples of shape (n, features), and their class numbers."""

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
    _scaled: dict[object, list[Split]] = field(default_factory=dict, init=False, repr=False)

    def scaled(self, dtype: torch.dtype, device: torch.device) -> list[Split]:
        """The three splits as a model of `dtype` reads them. Kept, since studies ask often."""
        key = (dtype if self.is_complex else dtype.to_real(), device)
        if key not in self._scaled:
            self._scaled[key] = [
                Split(self.encoding.inputs(x, dtype).to(device), y.to(device))
                for x, y in (self.train, self.validation, self.test)
            ]
        return self._scaled[key]

    @property
    def features(self) -> int:
        return self.train.x.shape[1]

    @property
    def classes(self) -> int:
        return len(self.encoding.labels)

    @property
    def is_complex(self) -> bool:
        return self.train.x.is_complex()

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the contents: a file that changes under one name is other data."""
        digest = hashlib.sha256()
        for tensor in (*self.train, *self.validation, *self.test):
            digest.update(str(tuple(tensor.shape)).encode())
            digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()[:16]


def assemble(
    name: str,
    train: Split,
    test: Split | None,
    labels: tuple[Label, ...],
    *,
    scale: float | None = None,
) -> Dataset:
    """Hold out a validation split, and a test split if there is none; then fix the scaling.

    Inputs are divided by `scale`, or else standardised by feature on the training split.
    """
    if test is None:
        train, test = _hold_out(name, train, TEST_SHARE)
    train, validation = _hold_out(name, train, VALIDATION_SHARE)
    if torch.equal(train.x, train.x[:1].expand_as(train.x)):
        raise ValueError(f"{name}: every training sample is the same; there is nothing to learn")
    if scale is None:
        shift, spread = _moments(train.x)
    else:
        spread = torch.full(train.x.shape[1:], scale, dtype=torch.float64)
        shift = torch.zeros_like(spread, dtype=torch.promote_types(train.x.dtype, spread.dtype))
    return Dataset(name, train, validation, test, Encoding(shift, spread, labels))


def _hold_out(name: str, split: Split, share: float) -> tuple[Split, Split]:
    """Take the same share of each class, the same way on every run; never a class's last sample."""
    order = torch.randperm(len(split.y), generator=torch.Generator().manual_seed(0))
    order = order[split.y[order].argsort(stable=True)]
    by_class = split.y[order]
    # Not the first of its class.
    spare = order[1:][by_class[1:] == by_class[:-1]]
    if len(spare) == 0:
        raise ValueError(
            f"{name}: too few samples of each class to hold any out for validation and testing"
        )
    count = min(len(spare), max(1, round(share * len(order))))
    held = torch.zeros(len(order), dtype=torch.bool)
    held[spare[((torch.arange(count).double() + 0.5) * len(spare) / count).long()]] = True
    return Split(split.x[~held], split.y[~held]), Split(split.x[held], split.y[held])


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
