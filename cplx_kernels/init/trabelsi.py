"""Random weights whose size follows from the fans."""

import math
import warnings

import torch
from torch import Tensor

_LAYOUTS = ("linear", "conv", "conv_transpose", "modewise")


def _matrices(weight: Tensor, layout: str, groups: int) -> tuple[Tensor, int]:
    """A view as (groups..., out, in, taps...), and the number of axes of taps."""
    if layout not in _LAYOUTS:
        raise ValueError(f"layout must be one of {', '.join(_LAYOUTS)}, but got {layout!r}")
    if not layout.startswith("conv"):
        if groups != 1:
            raise ValueError(f"groups is for convolutions, but layout is {layout!r}")
        return weight if layout == "linear" else weight.movedim((0, 1), (-1, -2)), 0
    if groups < 1 or len(weight) % groups:
        raise ValueError(f"groups must divide the weight's {len(weight)} rows, but is {groups}")
    view = weight.unflatten(0, (groups, len(weight) // groups))
    return view if layout == "conv" else view.transpose(1, 2), weight.dim() - 2


@torch.no_grad()
def trabelsi_(
    weight: Tensor,
    criterion: str = "glorot",
    *,
    unitary: bool = False,
    generator: torch.Generator | None = None,
    layout: str | None = None,
    groups: int = 1,
) -> Tensor:
    """Fill `weight` as in Trabelsi et al., "Deep Complex Networks", and return it.

    Args:
        weight: shaped as `layout` says. A real one gets normal or semi-orthogonal values with the
            same mean square.
        criterion: "glorot" makes E|w|^2 = 2 / (in + out), and "he" makes it 2 / in. For a
            convolution, in and out are a group's channels times the kernel's taps.
        unitary: draw a uniformly random semi-unitary matrix and scale it to that mean square,
            instead of a Rayleigh modulus and a uniform phase for each element.
        generator: the source of random numbers. None means torch's default one.
        layout: "linear" is (groups..., out, in), "conv" (out, in / groups, kernel...),
            "conv_transpose" (in, out / groups, kernel...) and "modewise" (in, out, modes...).
            None means "linear", and warns of a weight with four or more axes.
        groups: those of a convolution.

    Examples:
        >>> conv = torch.nn.Conv2d(32, 64, 3, dtype=torch.complex64)
        >>> weight = ck.init.trabelsi_(conv.weight, "he", unitary=True, layout="conv")
        >>> round(2 / weight.abs().square().mean().item())  # 32 channels of 9 taps
        288
    """
    if criterion not in ("glorot", "he"):
        raise ValueError(f"criterion must be 'glorot' or 'he', but got {criterion!r}")
    if weight.dim() < 2:
        raise ValueError(f"weight must be (..., out, in), but has shape {tuple(weight.shape)}")
    if not (weight.is_complex() or weight.is_floating_point()):
        raise TypeError(f"weight must be complex or floating-point, but got {weight.dtype}")
    if layout is None and weight.dim() >= 4:
        warnings.warn(
            f"trabelsi_ reads a weight of shape {tuple(weight.shape)} as (groups..., out, in): "
            "pass layout='conv' or 'conv_transpose' for a convolution, or else 'linear'",
            stacklevel=3,
        )
    view, tap_axes = _matrices(weight, "linear" if layout is None else layout, groups)
    if weight.numel() == 0:
        return weight
    *leading, rows, channels = view.shape[: view.dim() - tap_axes]
    taps = math.prod(view.shape[view.dim() - tap_axes :])
    columns = channels * taps
    mean_square = 2 / (columns + rows * taps if criterion == "glorot" else columns)
    # A circular normal variable is one with a Rayleigh modulus and a uniform phase.
    values = torch.randn(
        (*leading, rows, columns),
        dtype=torch.promote_types(weight.dtype, torch.float32),
        device=weight.device if generator is None else generator.device,
        generator=generator,
    )
    if unitary:
        q, r = torch.linalg.qr(values.mT if rows < columns else values)
        # QR's own choice of phases is not uniform.
        q *= r.diagonal(dim1=-2, dim2=-1).sgn().unsqueeze(-2) * math.sqrt(max(rows, columns))
        values = q.mT if rows < columns else q
    view.copy_((values * math.sqrt(mean_square)).reshape(view.shape))
    return weight
