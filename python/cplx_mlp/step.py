"""One training step, which stops at the first inf or NaN and says where it arose."""

import math

import torch
from torch import Tensor

from cplx_mlp import heads
from cplx_mlp.model import MLP
from cplx_mlp.recipes import Recipe


class NonFinite(ArithmeticError):
    """Training met an inf or a NaN. The message says where."""


def step(
    model: MLP, optimizer: torch.optim.Optimizer, recipe: Recipe, head: str, x: Tensor, y: Tensor
) -> float:
    """Returns the loss, or raises NonFinite before any weight has changed."""
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    for parameter in parameters:
        parameter.grad = None
    logits, penalty = recipe.forward(model, x)
    loss = heads.loss(logits, y, head)
    if penalty is not None:
        loss = loss + penalty
    loss.backward()
    gradients = [p.grad.view(p.dtype.to_real()).view(-1) for p in parameters if p.grad is not None]
    # One read from the device; and on a CPU a dot product is faster than torch's norm.
    value, *squares = torch.stack([loss.detach(), *(g.dot(g) for g in gradients)]).tolist()
    norm = math.sqrt(sum(squares))
    if math.isinf(norm):  # Perhaps only the squares overflowed.
        norm = float(torch.cat(gradients).cpu().double().norm())
    if not math.isfinite(value + norm):
        raise NonFinite(_origin(model, x, value))
    if norm > recipe.max_gradient_norm:
        torch._foreach_mul_(gradients, recipe.max_gradient_norm / norm)
    optimizer.step()
    return value


@torch.no_grad()
def _origin(model: MLP, x: Tensor, loss: float) -> str:
    layers = dict(enumerate(model.layers, 1))
    for number, layer in layers.items():
        x = layer(x)
        if not x.isfinite().all():
            return f"the output of layer {number} of {len(layers)}"
    if math.isfinite(loss):
        for number, layer in reversed(layers.items()):
            if any(p.grad is not None and not p.grad.isfinite().all() for p in layer.parameters()):
                return f"the gradient of layer {number} of {len(layers)}"
    return "the loss"
