"""The paper's diagnostic: do the imaginary parts of the weights follow the real ones?"""

import math
from collections.abc import Sequence
from typing import TypedDict

import torch

from cplx_mlp.model import MLP


class WeightMeans(TypedDict):
    """Mean |Re W|, |Im W| and |W| over all the weight matrices."""

    re: float
    im: float
    abs: float


@torch.no_grad()
def weight_means(model: MLP) -> WeightMeans:
    weights = torch.cat([layer.weight.flatten() for layer in model._linears])
    im = float(weights.imag.abs().mean()) if weights.is_complex() else 0.0
    return {"re": float(weights.real.abs().mean()), "im": im, "abs": float(weights.abs().mean())}


def following(history: Sequence[WeightMeans]) -> float:
    """1 - |a - b| / (|a| + |b|), where a and b are how far mean |Re W| and mean |Im W| have moved
    since the start, by epoch.

    1: they move as one. 0: one stays put, or they move in opposite directions. A correlation would
    not do, since any two curves that rise have one near 1.
    """
    a = [means["re"] - history[0]["re"] for means in history]
    b = [means["im"] - history[0]["im"] for means in history]
    moved = math.hypot(*a) + math.hypot(*b)
    return 1 - math.dist(a, b) / moved if moved else 1.0
