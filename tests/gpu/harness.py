"""Call the launchers, on CUDA where there is one and else in the interpreter."""

import torch

from cplx_kernels import gpu
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.gpu import library, replay, rounds, rule
from cplx_kernels.gpu.problem import described_product
from cplx_kernels.gpu.routes import LIBRARY, Route, Tile

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_HOPPER = DEVICE == "cpu" or torch.cuda.get_device_capability() == (9, 0)
POINTERS = Tile(128, 64, 32, 8, 4)
TMA = Tile(128, 128, 64, 8, 3, tma=True) if _HOPPER else POINTERS

LIMITS = {"3xtf32": 2e-6, "3xfp16": 2e-6, "fp32": 2e-6, "tf32": 1e-3, "fp16": 1e-3, "bf16": 5e-3}
#: The rule sends only large products to most of these, so tests name them.
HIGHEST = {
    "direct": Route("direct", "3xtf32", rule.MEDIUM),
    "direct-split": Route("direct", "3xtf32", rule.MEDIUM, 3),
    "packed": Route("packed", "3xfp16", TMA),
    "packed-split": Route("packed", "3xfp16", POINTERS, 3),
}
STREAMED = Route("streamed", "3xtf32", rule.LARGE)
PACKED_TF32 = Route("packed", "3xtf32", TMA._replace(depth=TMA.depth // 2))


def normal(*shape, real=False):
    return torch.randn(shape, dtype=torch.float32 if real else torch.complex64).to(DEVICE)


def blank(*shape, real=False):
    value = torch.nan if real else complex(torch.nan, torch.nan)
    return torch.full(shape, value, device=DEVICE)


def wide(tensor):
    return tensor.cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def exact(x, w, conj_x=False, conj_w=False):
    x, w = wide(x).cdouble(), wide(w).cdouble()
    return (x.conj() if conj_x else x) @ (w.conj() if conj_w else w).mT


def error(got, want):
    return ((wide(got) - want).norm() / want.norm()).item()


def assert_near(got, want, limit):
    """The limit holds in norm, and no element is more than ten times worse."""
    assert error(got, want) < limit
    assert (wide(got) - want).abs().max() < 10 * limit * want.abs().square().mean().sqrt()


def multiply(
    x,
    w,
    route="highest",
    *,
    bias=None,
    parameter=None,
    y=None,
    z=None,
    activation="identity",
    constants=None,
    conj_x=False,
    conj_w=False,
    panel=rounds.PANEL,
):
    """`route` is a Route, or a precision to let the rule choose."""
    row = ACTIVATIONS[activation]
    constants = list(row.defaults) if constants is None else constants
    if y is None:
        y = blank(*x.shape[:-1], w.shape[-2], real=row.real_valued)
    if isinstance(route, str):
        gpu.product(x, w, bias, parameter, y, z, activation, constants, route, conj_x, conj_w)
        return y
    tensors, options = (x, w, bias, parameter, y, z), (activation, tuple(constants), conj_x, conj_w)
    if route == LIBRARY:
        assert library.product(*tensors, *options, "highest")
    else:
        assert replay.run(plan_given_route, tensors, (options, route, panel))
    return y


def plan_given_route(plan, *arguments):
    *views, options, route, panel = arguments
    rounds.plan_route(plan, described_product(*views, *options), route, panel)
