"""From a classifier's outputs to its loss and its probabilities.

A complex classifier ends in |z|^2, and its real twin in plain logits. Both heads have one output a
class. "softmax" is Eq. 25. "sigmoid" is Eq. 24 as printed, each class against the rest: with
|z|^2 >= 0 it cannot go below one half, so it ranks classes but gives no usable probability. The
default serves two classes too, where it equals sigmoid(|z1|^2 - |z0|^2).
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Head = Literal["softmax", "sigmoid"]


def loss(logits: Tensor, y: Tensor, head: str) -> Tensor:
    """Mean cross-entropy, taken on the logits so that a confident mistake keeps its gradient."""
    if head == "softmax":
        return F.cross_entropy(logits, y)
    targets = F.one_hot(y, logits.shape[-1]).to(logits.dtype)
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(y)


def probabilities(logits: Tensor, head: str) -> Tensor:
    return logits.softmax(-1) if head == "softmax" else logits.sigmoid()


@torch.no_grad()
def logits_of(model: torch.nn.Module, x: Tensor) -> Tensor:
    """The outputs for scaled inputs, in batches that bound the memory."""
    device = next(model.parameters()).device
    return torch.cat([model(rows.to(device)) for rows in x.split(1024)])


def classify(logits: Tensor) -> Tensor:
    """Class numbers, and -1 for a sample whose outputs are not finite."""
    return torch.where(logits.isfinite().all(-1), logits.argmax(-1), -1)
