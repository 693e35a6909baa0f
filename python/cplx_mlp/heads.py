"""From a model's outputs to its loss and its probabilities.

A complex classifier ends in |z|^2, and its real twin in plain logits. Both heads have one output a
class. "softmax" is Eq. 25. "sigmoid" is Eq. 24 as printed, each class against the rest: with
|z|^2 >= 0 it cannot go below one half, so it ranks classes but gives no usable probability. The
default serves two classes too, where it equals sigmoid(|z1|^2 - |z0|^2). A regression's head is
"linear": its outputs are the scaled targets.
"""

from collections.abc import Iterator
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

import cplx_kernels as ck

Head = Literal["softmax", "sigmoid"]
#: Samples at a time, outside training. It bounds the memory, however many the classes are.
BATCH = 1024
_SQUARED_ERROR = ck.nn.MSELoss()


def loss(outputs: Tensor, y: Tensor, head: str) -> Tensor:
    """Cross-entropy is taken on the logits, so that a confident mistake keeps its gradient."""
    if head == "linear":
        return _SQUARED_ERROR(outputs, y)
    if head == "softmax":
        return F.cross_entropy(outputs, y)
    targets = F.one_hot(y, outputs.shape[-1]).to(outputs.dtype)
    return F.binary_cross_entropy_with_logits(outputs, targets, reduction="sum") / len(y)


def probabilities(logits: Tensor, head: str) -> Tensor:
    return logits.softmax(-1) if head == "softmax" else logits.sigmoid()


@torch.no_grad()
def outputs_of(model: torch.nn.Module, x: Tensor) -> Iterator[Tensor]:
    """The outputs for scaled inputs, batch by batch."""
    device = next(model.parameters()).device
    for rows in x.split(BATCH):
        yield model(rows.to(device))


def classify(logits: Tensor) -> Tensor:
    """Class numbers, and -1 for a sample whose outputs are not finite."""
    return torch.where(logits.isfinite().all(-1), logits.argmax(-1), -1)
