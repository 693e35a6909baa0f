"""Compares every public op on this machine with the CPU in complex128."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cplx_kernels import reference
from cplx_kernels._ops.activation.fusion import apply_plainly
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._ops.attention.functions import scaled_dot_product_attention
from cplx_kernels._ops.conv import functions as convolutions
from cplx_kernels._ops.norm import functions as norms
from cplx_kernels._ops.pool import functions as pools
from cplx_kernels._ops.product import functions as products
from cplx_kernels._ops.product.einsum import einsum
from cplx_kernels._ops.recurrence.functions import linear_recurrence
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.checks import ERROR_LIMITS
from cplx_kernels._runtime.trust import Function, Random, compare
from cplx_kernels.nn.activations import Gabor, ModReLU, as_module

_EXACT = ERROR_LIMITS["highest"]
#: An activation or a norm may amplify its input's error by a few ulps.
_AMPLIFIED = 2 * _EXACT


class Check(NamedTuple):
    label: str
    op: Function
    #: With `Random` for each tensor.
    arguments: tuple[Any, ...]
    options: Mapping[str, Any] = {}
    limit: float = _EXACT
    #: Takes the arguments, but no options. None stands for the op on the reference back end.
    exact: Function | None = None

    def error(self, device: torch.device) -> float:
        ours = partial(self.op, **self.options)

        def plainly(*arguments: Any) -> Tensor:
            with backends.forced("reference"):
                return ours(*arguments)

        return compare(ours, self.exact or plainly, self.arguments, device)


def _dense(m: int, k: int, n: int) -> tuple[Random, ...]:
    return Random((m, k)), Random((n, k), scale=0.4 / k**0.5), Random((n,), scale=0.2)


def _products() -> Iterator[Check]:
    for (precision, limit), (m, k, n) in itertools.product(
        ERROR_LIMITS.items(), ((1, 130, 67), (150, 410, 290))
    ):
        label, options = f"{m}x{k}x{n}, {precision}", {"precision": precision}
        yield Check(label, products.linear, _dense(m, k, n), options, limit)
    for label, op, *arguments in (
        ("real input", products.linear, Random((70, 45), torch.float32), Random((51, 45))),
        ("matmul", products.matmul, Random((3, 37, 20)), Random((3, 20, 35))),
        ("grouped", products.grouped_linear, Random((37, 3, 20)), Random((3, 35, 20))),
        ("per mode", products.modewise_linear, Random((3, 9, 5, 7)), Random((9, 6, 5, 7))),
        ("einsum", einsum, "bix,io->box", Random((3, 9, 20)), Random((9, 6))),
    ):
        yield Check(label, op, tuple(arguments), {"precision": "highest"})


def _activations(device: torch.device) -> Iterator[Check]:
    modules = {name: as_module(name) for name in ACTIVATIONS}
    modules |= {"modrelu": ModReLU(bias=-0.3), "gabor": Gabor(2, 1.5)}
    modules["learnable gabor"] = Gabor(2, 1.5, learnable=True)
    alone = (Random((3, 19, 7), scale=0.4, channels_last=True),)
    for name, on_cpu in modules.items():
        activation = copy.deepcopy(on_cpu).to(device)
        options = {"activation": activation, "precision": "highest"}
        exact = partial(reference.linear, activation=on_cpu)
        yield Check(name, products.linear, _dense(37, 21, 35), options, _AMPLIFIED, exact)
        exact = partial(apply_plainly, activation=on_cpu)
        yield Check(f"{name} alone", activation, alone, exact=exact)


def _convolutions(last: bool) -> Iterator[Check]:
    """One layer for each route, against torch's own."""
    layers: list[tuple[str, str, tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
        ("3x3", "conv2d", (2, 17, 13, 15), (19, 17, 3, 3), {"padding": 1}),
        ("wide", "conv2d", (1, 64, 5, 6), (64, 64, 3, 3), {}),
        ("depthwise", "conv1d", (2, 9, 40), (9, 1, 5), {"groups": 9, "dilation": 2}),
        ("pointwise", "conv3d", (2, 9, 2, 3, 4), (7, 9, 1, 1, 1), {}),
        ("grouped", "conv_transpose1d", (2, 6, 11), (6, 4, 3), {"groups": 2}),
        ("strided", "conv_transpose2d", (2, 9, 5, 7), (9, 6, 5, 2), {"stride": 2}),
        ("padded", "conv_transpose3d", (1, 3, 3, 4, 5), (3, 5, 3, 3, 3), {"padding": 1}),
    ]
    for (kind, name, image, kernel, window), precision in itertools.product(
        layers, ("highest", "high")
    ):
        yield Check(
            f"{kind} {name}, {precision}",
            getattr(convolutions, name),
            (Random(image, channels_last=last), Random(kernel)),
            {"precision": precision, **window},
            ERROR_LIMITS[precision],
            partial(getattr(torch, name), **window),
        )


def _norms(last: bool) -> Iterator[Check]:
    image, rows = Random((3, 6, 9, 11), channels_last=last), Random((4, 5, 70), channels_last=last)
    real = partial(Random, dtype=torch.float32)
    calls: list[tuple[Function, tuple[Any, ...], dict[str, Any]]] = [
        (norms.batch_norm, (image, None, None, real((6, 2, 2)), Random((6,)), True), {}),
        (norms.group_norm, (image, 2, real((6, 2)), Random((6,))), {"whiten": False}),
        (norms.instance_norm, (image,), {}),
        (norms.layer_norm, (rows, (70,), real((70, 2, 2)), Random((70,))), {}),
        (norms.rms_norm, (rows, (70,), real((70,)), 1e-5), {}),
    ]
    for op, arguments, options in calls:
        yield Check(op.__name__, op, arguments, {"activation": "gelu", **options}, _AMPLIFIED)


def _pools(last: bool) -> Iterator[Check]:
    windows = {"max_pool": (3, 2, 1), "avg_pool": (3, 2, 1), "adaptive_avg_pool": (3,)}
    for axes, smooth in enumerate(("linear", "bilinear", "trilinear"), 1):
        image = Random((2, 3, *(11, 8, 5)[:axes]), channels_last=last)
        for name, window in windows.items():
            yield Check(f"{name}{axes}d", getattr(pools, f"{name}{axes}d"), (image, *window))
        for mode in ("nearest", smooth):
            yield Check(f"{axes}-d {mode} interpolate", pools.interpolate, (image, None, 2, mode))


def checks(device: torch.device) -> Iterator[Check]:
    """A test makes sure that each public op is among these."""
    yield from _products()
    yield from _activations(device)
    for family, place in itertools.product((_convolutions, _norms, _pools), ("first", "last")):
        for check in family(place == "last"):
            yield check._replace(label=f"{check.label}, channels {place}")
    for kind, factors in {"constant": (19,), "changing": (2, 40, 19)}.items():
        operands = Random(factors, scale=0.3), Random((2, 40, 19)), Random((2, 19))
        yield Check(f"recurrence, {kind} factors", linear_recurrence, operands, limit=_AMPLIFIED)
    heads = (Random((2, 3, 37, 8)),) * 3
    for label, options in {"attention": {}, "causal attention": {"is_causal": True}}.items():
        yield Check(label, scaled_dot_product_attention, heads, options, _AMPLIFIED)
