"""Scales and biases that are fitted to a batch of data."""

import copy
import math
import warnings
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from cplx_kernels._ops.activation.fusion import ActivationLike, fusable, start_of
from cplx_kernels._ops.activation.table import Start
from cplx_kernels.init.followers import followers_of
from cplx_kernels.nn.linear import GroupedLinear, Linear

_Model = TypeVar("_Model", bound=nn.Module)
_DENSE = (Linear, GroupedLinear, nn.Linear)


class _Unfit(ValueError):
    """This layer cannot be calibrated, whatever the others do."""


@torch.no_grad()
def calibrate_(model: _Model, batch: Tensor) -> _Model:
    """Fit each layer's scale and bias to a batch of data, and return the model.

    Each weight is rescaled and each bias is set, so that the batch meets every activation where it
    has a slope and no pole. The weights keep their directions: semi-unitary ones, from `trabelsi_`,
    suit deep stacks best.

    It reaches every linear layer and convolution, ours or torch's, that `model(batch)` calls, in
    the order of their first calls, with dropout off. A layer's activation is the fused one, or the
    module or function that its output goes into, reshaped or not. A layer whose weight is frozen is
    left alone, and so is a frozen bias. After an error the model is as it was.

    Args:
        model: it is changed in place.
        batch: typical inputs, of the shape that the model takes.

    Examples:
        >>> model = torch.nn.Sequential(ck.nn.Linear(8, 4), torch.nn.Tanh())
        >>> x = 100 * torch.randn(64, 8)
        >>> z = ck.init.calibrate_(model, x)[0](x)
        >>> round(z.abs().square().mean().sqrt().item(), 3)
        0.2
    """
    layers = {
        module: name or "model"
        for name, module in model.named_modules()
        if isinstance(module, (*_DENSE, nn.modules.conv._ConvNd))
    }
    if not layers:
        raise ValueError(
            f"model must hold linear layers or convolutions, but {type(model).__name__} has none"
        )
    if batch.numel() == 0:
        raise ValueError(f"batch must hold samples, but has shape {tuple(batch.shape)}")
    done: set[int] = set()
    remarks: list[str] = []

    def fit(layer: Any, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        weight, name = layer.weight, layers[layer]
        if id(weight) in done or not any(p.requires_grad for p in _weights(layer)):
            return
        done.add(id(weight))
        activation = getattr(layer, "activation", None)
        if activation is None and (follower := followers.get(layer)):
            if follower.direct:
                activation = follower.activation
            elif weight.is_complex() and _target(follower.activation, True)[1] < 0.5:
                remarks.append(
                    f"other operations lie between {name} and its activation, which needs small "
                    "inputs: the layer gets a spread of 1, as if it had none"
                )
        try:
            _fit(layer, name, args, kwargs, activation)
        except _Unfit as error:
            if isinstance(layer, _DENSE):
                raise
            remarks.append(f"{error}; it is left alone")

    with ExitStack() as stack, ExitStack() as undo:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        model.eval()
        followers = followers_of(layers, model, batch)
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(fit, with_kwargs=True))
            for parameter in layer.parameters():
                undo.callback(parameter.copy_, parameter.clone())
        model(batch)
        for remark in remarks if done else ["no layer that the model calls has a trainable weight"]:
            warnings.warn(f"calibrate_: {remark}", stacklevel=3)
        undo.pop_all()
    return model


def _weights(layer: nn.Module) -> list[nn.Parameter]:
    """The weight, or the parameters that it is computed from."""
    return [parameter for name, parameter in layer.named_parameters() if "weight" in name]


def _target(activation: ActivationLike, is_complex: bool) -> Start:
    known = fusable(activation)
    # A function that we do not know may have a pole at a modulus of 1.
    return (0, 0.5) if known is None else start_of(known, is_complex)


def _products(layer: Any, x: Tensor, args: Any, kwargs: Any) -> Tensor:
    """The layer's output without bias or activation, as (samples, groups..., units)."""
    weight = layer.weight
    wide = torch.promote_types(weight.dtype, torch.float32)
    if isinstance(layer, _DENSE):
        rows = x.reshape(-1, *weight.shape[:-2], weight.shape[-1]).to(wide)
        return torch.einsum("n...i,...oi->n...o", rows, weight.to(wide))
    bare = copy.copy(layer)
    vars(bare).update(bias=None, activation=None)
    z = bare.forward(*args, **kwargs).movedim(1 - weight.dim(), -1)
    return z.reshape(-1, z.shape[-1]).to(wide)


def _fit(layer: Any, name: str, args: Any, kwargs: Any, activation: ActivationLike) -> None:
    """One scale for each matrix, which keeps it semi-unitary, and one shift for each unit."""
    weight, bias = layer.weight, layer.bias
    if not all(isinstance(p, nn.Parameter | None) for p in (weight, bias)):
        raise _Unfit(f"{name} has a computed weight or bias: calibrate before parametrizing")
    x = (*args, *kwargs.values())[0]
    if not x.isfinite().all():
        raise ValueError(f"the input of {name} is not finite on this batch")
    z = _products(layer, x, args, kwargs)
    centre, spread = _target(activation, weight.is_complex())
    mean = z.mean(0)
    shifts = bias is not None and bias.requires_grad
    if shifts:
        z = z - z[0]  # Equal samples then have a spread of exactly zero.
        z = z - z.mean(0)
    else:  # Nothing can move the centre, so only the overall size is matched.
        spread = math.hypot(abs(centre), spread)
    peak = z.abs().amax((0, -1), keepdim=True)
    found = (z.abs() / peak).square().mean((0, -1), keepdim=True).sqrt() * peak
    gain = (spread / found).squeeze(0)
    if not gain.isfinite().all():
        raise _Unfit(
            f"the output of {name} does not vary over the batch: "
            "calibration needs samples that differ, and finite weights that are not all zero"
        )
    weight.mul_(gain.unsqueeze(-1))
    if shifts:
        bias.copy_(centre - gain * mean)
