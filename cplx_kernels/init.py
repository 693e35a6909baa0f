"""Initial values for complex layers: drawn from the fans alone, or fitted to a batch of data."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from cplx_kernels.activations import Activation, unpack
from cplx_kernels.nn.linear import GroupedLinear, Linear

__all__ = ["calibrate_", "trabelsi_"]

_Model = TypeVar("_Model", bound=nn.Module)
_LAYERS = (Linear, GroupedLinear, nn.Linear)
_TORCH_NAMES: dict[type, str] = {nn.Tanh: "tanh", nn.ReLU: "relu", nn.GELU: "gelu"}


@torch.no_grad()
def trabelsi_(
    weight: Tensor,
    criterion: str = "glorot",
    *,
    unitary: bool = False,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Fill `weight` as in Trabelsi et al., "Deep Complex Networks", and return it.

    Args:
        weight: (out, in), or (groups..., out, in). A real one gets the real counterpart: normal or
            semi-orthogonal, with the same mean square.
        criterion: "glorot" makes E|w|^2 = 2 / (in + out), and "he" makes it 2 / in.
        unitary: draw a uniformly random semi-unitary matrix and scale it to that mean square,
            instead of a Rayleigh modulus and a uniform phase for each element.
    """
    if criterion not in ("glorot", "he"):
        raise ValueError(f"criterion must be 'glorot' or 'he', but got {criterion!r}")
    if weight.dim() < 2:
        raise ValueError(f"weight must be (..., out, in), but has shape {tuple(weight.shape)}")
    if not (weight.is_complex() or weight.is_floating_point()):
        raise TypeError(f"weight must be complex or floating-point, but got {weight.dtype}")
    if weight.numel() == 0:
        return weight
    fan_out, fan_in = weight.shape[-2:]
    mean_square = 2 / (fan_in + fan_out if criterion == "glorot" else fan_in)
    # A circular normal variable is one with a Rayleigh modulus and a uniform phase.
    values = torch.randn(
        weight.shape,
        dtype=torch.promote_types(weight.dtype, torch.float32),
        device=weight.device if generator is None else generator.device,
        generator=generator,
    )
    if unitary:
        q, r = torch.linalg.qr(values.mT if fan_out < fan_in else values)
        # QR's own choice of phases is not uniform.
        q *= r.diagonal(dim1=-2, dim2=-1).sgn().unsqueeze(-2) * math.sqrt(max(fan_in, fan_out))
        values = q.mT if fan_out < fan_in else q
    return weight.copy_(values * math.sqrt(mean_square))


@torch.no_grad()
def calibrate_(model: _Model, batch: Tensor) -> _Model:
    """Rescale each layer's weight and set its bias, so that `batch` meets every activation where
    it has a slope and no pole. Returns the model.

    It reaches every `ck.nn.Linear`, `ck.nn.GroupedLinear` and `torch.nn.Linear` that `model(batch)`
    calls, in the order of their first calls, with dropout off. A layer's activation is the fused
    one, or the module that takes its output. The weights keep their directions: semi-unitary ones,
    from `trabelsi_`, suit deep stacks best. After an error the model is as it was.
    """
    layers = {m: name for name, m in model.named_modules() if isinstance(m, _LAYERS)}
    if not layers:
        raise ValueError(f"model must hold linear layers, but {type(model).__name__} has none")
    if batch.numel() == 0:
        raise ValueError(f"batch must hold samples, but has shape {tuple(batch.shape)}")
    followers = _followers(model, batch)
    done: set[int] = set()

    def fit(layer: Any, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        if id(layer.weight) not in done:
            done.add(id(layer.weight))
            activation = getattr(layer, "activation", None) or followers.get(layer)
            _fit(layer, layers[layer] or "model", (*args, *kwargs.values())[0], activation)

    before = [(parameter, parameter.clone()) for m in layers for parameter in m.parameters()]
    try:
        with _evaluating(model) as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(fit, with_kwargs=True))
            model(batch)
    except BaseException:
        for parameter, value in before:
            parameter.copy_(value)
        raise
    return model


def _target(activation: nn.Module | None, is_complex: bool) -> tuple[complex, float]:
    """The centre of the pre-activations, and their root-mean-square distance from it."""
    name, constants, parameter = unpack(
        activation if isinstance(activation, Activation) else _TORCH_NAMES.get(type(activation))
    )
    match name:
        case "tanh":  # Poles at +-i pi/2.
            return 0, 0.2 if is_complex else 0.6
        case "abs2":  # Flat at 0 and explosive far out, so stay near the fixed point.
            return 1, 0.1 if is_complex else 0.2
        case "abs":  # Centred at 0 it folds every unit, and a deep stack forgets its input.
            return 1, 0.2 if is_complex else 0.5  # A real one bends only at the fold itself.
        case "gaussian" | "lorentzian":  # Flat at 0, and steepest about here.
            return 0.7, 0.5
        case "odd_rational":  # Turns back at r = 1.
            return 0, 0.5
        case "relu" | "leaky_relu" | "gelu" | "zrelu" | "cardioid":
            # Each part is one standard deviation into the side that passes, so depth loses little.
            return 0.7 + 0.7j if is_complex else 1, 1.0
        case "gabor":  # Within the envelope, and a radian or so of the wave.
            return 0, 0.7 / max(*map(abs, constants), 0.7)
        case "softshrink":  # Well out of the dead zone.
            return 0, max(1.0, 3 * constants[0])
        case "modrelu" if parameter is not None:
            return 0, max(1.0, -2 * float(parameter.min()))
    return 0, 1.0


def _fit(layer: Any, name: str, x: Tensor, activation: nn.Module | None) -> None:
    """One scale for each matrix, which keeps it semi-unitary, and one shift for each unit."""
    weight, bias = layer.weight, layer.bias
    if not all(isinstance(p, nn.Parameter | None) for p in (weight, bias)):
        raise ValueError(f"{name} has a computed weight or bias: calibrate before parametrizing")
    wide = torch.promote_types(weight.dtype, torch.float32)
    rows = x.reshape(-1, *weight.shape[:-2], weight.shape[-1]).to(wide)
    z = torch.einsum("n...i,...oi->n...o", rows, weight.to(wide))
    centre, spread = _target(activation, weight.is_complex())
    mean = z.mean(0)
    if bias is None:  # Nothing can move the centre, so only the overall size is matched.
        spread = math.hypot(abs(centre), spread)
    else:
        z = z - z[0]  # Equal samples then have a spread of exactly zero.
        z = z - z.mean(0)
    peak = z.abs().amax((0, -1), keepdim=True)
    found = (z.abs() / peak).square().mean((0, -1), keepdim=True).sqrt() * peak
    if not x.isfinite().all():
        raise ValueError(f"the input of {name} is not finite on this batch")
    gain = (spread / found).squeeze(0)
    if not gain.isfinite().all():
        raise ValueError(
            f"the output of {name} does not vary over the batch: "
            "calibration needs samples that differ, and finite weights that are not all zero"
        )
    weight.mul_(gain.unsqueeze(-1))
    if bias is not None:
        bias.copy_(centre - gain * mean)


def _followers(model: nn.Module, batch: Tensor) -> dict[nn.Module, nn.Module]:
    """For each layer, the unfused activation module that its output goes into."""
    outputs: list[tuple[Tensor, nn.Module]] = []
    followers: dict[nn.Module, nn.Module] = {}

    def note(module: nn.Module, args: tuple[Any, ...], output: Tensor) -> None:
        if isinstance(module, _LAYERS):
            outputs.append((output, module))
            return
        for tensor, layer in outputs:
            if args and args[0] is tensor:
                followers.setdefault(layer, module)

    with _evaluating(model) as hooks:
        for module in model.modules():
            if isinstance(module, (*_LAYERS, Activation, *_TORCH_NAMES)):
                hooks.enter_context(module.register_forward_hook(note))
        model(batch)
    return followers


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[ExitStack]:
    """Evaluation mode for a while, and a place for hooks that end with it."""
    with ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        model.eval()
        yield stack
