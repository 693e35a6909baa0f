"""How a model is initialised and stepped. A recipe treats a model and its real twin alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels._traits import unpack
from cplx_mlp.model import MLP

RecipeName = Literal["stable", "paper"]
ParameterGroups = list[dict[str, Any]]

# Chosen on the validation splits of the hardest cells.
_STEP = 0.5
_WARM_UP = 0.05
_TANH_FENCE, _TANH_PENALTY = 0.5, 100.0
_ABS2_FENCE, _ABS2_PENALTY, _ABS2_CEILING = 0.6, 10.0, 3.0
# A real twin has no |z|^2 head to bend its function, so its hidden units need more room.
_REAL_ABS2_PENALTY = 1.0


@dataclass(frozen=True)
class Recipe:
    #: Raised whenever a change here or in the training loop alters results, so that a study
    #: never takes an older run for a new one.
    revision: int
    #: Initialises the model from a batch, and gives Adam's groups at their full rates.
    start: Callable[[MLP, Tensor], ParameterGroups]
    #: The logits of a training batch, and a penalty to add to the loss, if any.
    forward: Callable[[MLP, Tensor], tuple[Tensor, Tensor | None]]
    #: The share of the full rate, given the share of the steps that are done.
    schedule: Callable[[float], float]
    max_gradient_norm: float
    #: Keep the epoch with the best validation accuracy, and not simply the last. After an epoch
    #: that diverges, go back to the kept one, or to the start, and halve the rates.
    keeps_best: bool


def _draw(model: MLP, *, unitary: bool) -> None:
    for layer in model._linears:
        ck.init.trabelsi_(layer.weight, unitary=unitary)
        torch.nn.init.zeros_(layer.get_parameter("bias"))


def _start_paper(model: MLP, batch: Tensor) -> ParameterGroups:
    _draw(model, unitary=False)
    return [{"params": list(model.parameters()), "lr": 1e-3}]


@torch.no_grad()
def _start_stable(model: MLP, batch: Tensor) -> ParameterGroups:
    """Calibrate on the batch, and give each layer a rate to suit what it then sees.

    Adam moves every weight by about the rate, so one step can move a pre-activation by the rate
    times the 1-norm of the layer's input. The rate holds that to a set share of the spread that
    the activation tolerates, and to less in a deep model, where the layers' moves add up. The
    logits have to grow, so their spread counts as 1.
    """
    _draw(model, unitary=True)
    ck.init.calibrate_(model, batch)
    share = _STEP / len(model.layers) ** 0.5
    groups = []
    for layer in model._linears:
        z = F.linear(batch.to(layer.weight.dtype), layer.weight)
        spread = 1.0 if layer is model.layers[-1] else float(z.var(0).mean().sqrt())
        reach = 1 + float(batch.abs().sum(1).mean())
        groups.append({"params": list(layer.parameters()), "lr": share * spread / reach})
        batch = layer(batch)
    return groups


def _plain(model: MLP, x: Tensor) -> tuple[Tensor, None]:
    return model(x), None


def _fenced(model: MLP, x: Tensor) -> tuple[Tensor, Tensor | None]:
    """Penalise hidden outputs that stray toward where their activation blows up.

    For complex tanh that is a large imaginary part, on the way to a pole. For abs2 it is any
    distance from 1, which each further layer squares; there the outputs are also capped, so that
    an outlier gives a gradient and not an overflow. The trained model has no cap.
    """
    *hidden, last = model._linears
    name = unpack(hidden[0].activation)[0] if hidden else None
    if name != "abs2" and not (name == "tanh" and last.weight.is_complex()):
        return _plain(model, x)
    outputs = []
    for layer in hidden:
        outputs.append(x := layer(x))
        if name == "abs2":
            x = F.hardtanh(x, -_ABS2_CEILING, _ABS2_CEILING)
    y = torch.cat(outputs, 1)
    if name == "abs2":
        penalty = _ABS2_PENALTY if last.weight.is_complex() else _REAL_ABS2_PENALTY
        return last(x), penalty * F.softshrink(y - 1, _ABS2_FENCE).abs().mean()
    return last(x), _TANH_PENALTY * F.softshrink(y.imag.contiguous(), _TANH_FENCE).abs().mean()


def _warm_up_and_decay(done: float) -> float:
    return min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


RECIPES: dict[str, Recipe] = {
    "stable": Recipe(1, _start_stable, _fenced, _warm_up_and_decay, 1.0, keeps_best=True),
    "paper": Recipe(1, _start_paper, _plain, lambda done: 1.0, float("inf"), keeps_best=False),
}
