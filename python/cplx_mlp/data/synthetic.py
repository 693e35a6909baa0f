"""The paper's synthetic task: which way does the sum of 25 noisy values point?"""

import math
from statistics import NormalDist

import numpy as np
import torch

from cplx_mlp.data.dataset import Dataset, Split, assemble

SAMPLES, VALUES, SIGMA = 10_000, 25, 0.2
_SUM_SIGMA = SIGMA * math.sqrt(VALUES)


def quadrants() -> Dataset:
    """Complex points, labelled by the quadrant of their sum or as near the origin: a fifth each."""
    x = torch.view_as_complex(_noise(VALUES, 2))
    total = x.sum(1)
    y = (total.angle() // (math.pi / 2)).long() % 4
    # The modulus of the sum is Rayleigh: P(r < R) = 1 - exp(-R^2 / 2 sigma^2).
    y[total.abs() < _SUM_SIGMA * math.sqrt(-2 * math.log(1 - 1 / 5))] = 4
    labels = ("I", "II", "III", "IV", "origin")
    return assemble("quadrants", Split(x, y), None, labels, scale=1.0)


def quadrants_real() -> Dataset:
    """Real points, labelled by the sign of their sum or as near the origin: a third each."""
    x = _noise(VALUES)
    total = x.sum(1)
    y = (total < 0).long()
    y[total.abs() < NormalDist(0, _SUM_SIGMA).inv_cdf(2 / 3)] = 2
    labels = ("positive", "negative", "origin")
    return assemble("quadrants-real", Split(x, y), None, labels, scale=1.0)


def _noise(*shape: int) -> torch.Tensor:
    # NumPy's legacy generator is frozen, so every machine and release gets the same points.
    values = np.random.RandomState(0).normal(0, SIGMA, (SAMPLES, *shape))
    return torch.from_numpy(values).float()
