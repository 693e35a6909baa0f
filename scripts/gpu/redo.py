"""The share of strips that the fp16 route would redo, on the operands of trained models.

This is the test of `gpu/kernels/fp16_range.py` in torch, since the interpreter would take hours.
"""

from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels.gpu import rule
from cplx_kernels.gpu.kernels.fp16_range import LEAST_NORMAL, LOPSIDED, MOST_EXPOSURE
from cplx_kernels.gpu.kernels.packed import STRIP_COLUMNS
from cplx_kernels.gpu.launches import slice_length
from cplx_kernels.gpu.problem import Product, described_product
from cplx_kernels.gpu.routes import REDO, Route
from cplx_kernels.gpu.views import describe
from scripts.gpu.plans import chip_of


def _described(x: Tensor, w: Tensor) -> Product:
    y = torch.empty((len(x), len(w)), dtype=torch.complex64, device="meta")
    return described_product(*describe((x, w, None, None, y, None)), "identity", (), False, False)


def _packed(operand: Tensor, strip: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Scaled rows, their masses, whether each is wide, and whether its strip is lopsided."""
    values = operand.resolve_conj().cdouble()
    sizes = torch.view_as_real(values).abs()
    exponent = sizes.amax((1, 2)).log2().floor().clamp(min=-127)
    scale = 4.0 ** -((exponent - 13) // 2)
    sizes *= scale[:, None, None]
    minor, major = sizes.sum(1).aminmax(dim=1)
    votes = torch.where(minor * LOPSIDED.value < major, 1, -1) * (minor > 0)
    lopsided = torch.cat([(part.sum() > 0).expand(len(part)) for part in votes.split(strip)])
    wide = ((sizes > 0) & (sizes < LEAST_NORMAL.value)).flatten(1).any(1)
    return (values * scale[:, None]).cfloat(), minor + major, wide, lopsided


def flags(x: Tensor, w: Tensor, route: Route) -> Tensor:
    """(slices, down, across): whether each strip of x @ w.mT is redone."""
    form, span = _described(x, w).form, slice_length(x.shape[1], route.slices)
    strip = route.tile.rows // form.x_rows, STRIP_COLUMNS.value // form.w_rows
    doubtful = []
    for x_slice, w_slice in zip(x.split(span, 1), w.split(span, 1), strict=True):
        a, a_mass, a_wide, a_lopsided = _packed(x_slice, strip[0])
        b, b_mass, b_wide, b_lopsided = _packed(w_slice, strip[1])
        smaller, larger = torch.view_as_real(a @ b.mT).abs().aminmax(dim=2)
        size = torch.where(a_lopsided[:, None] | b_lopsided, smaller, larger)
        doubtful.append(
            size * MOST_EXPOSURE.value < a_wide[:, None] * b_mass + a_mass[:, None] * b_wide
        )
    return F.max_pool2d(torch.stack(doubtful).float(), strip, ceil_mode=True).bool()


def table(folder: Path, capability: int) -> Iterator[str]:
    """Two shares a product: on the rule's route, and if it were packed in fp16 regardless."""
    from scripts.gpu.trained import models  # brings in cplx_mlp and matplotlib

    chip = chip_of(capability)
    yield f"{'model':21}{'product':12}{'M x K x N':16}{'route':17}{'redone':>7}{'in fp16':>9}"
    for model, products in models(folder):
        for name, x, w in products:
            if min(*x.shape, len(w)) < 128:
                continue
            product = _described(x, w)
            route = rule.choose(product, "highest", chip)
            forced = rule.packed(product, "highest", chip)._replace(scheme="3xfp16")
            share = flags(x, w, forced).float().mean().item()
            shape, taken = f"{len(x)}x{x.shape[1]}x{len(w)}", f"{route.kind} {route.scheme}"
            redone = share if route.scheme in REDO else 0
            yield f"{model:21}{name:12}{shape:16}{taken:17}{redone:7.1%}{share:9.1%}"
