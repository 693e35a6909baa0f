"""The table of activations: all that the package knows of each one, in one row.

The back ends hold only a formula under each name. A trait that a row leaves out has a safe default.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.activation import formulas as f

#: The value of `Symmetry.turns` when every phase is allowed.
ANY_PHASE = 0
#: The centre of a layer's pre-activations, and their root-mean-square distance from it.
Start = tuple[complex, float]


@dataclass(frozen=True)
class Symmetry:
    """For an allowed turn g and scale c > 0, the activation f obeys

    f(c g z) - centre = c^degree (g if odd else 1) (f(z) - centre).
    """

    #: The order of the group of turns: 1, 2, 4 or ANY_PHASE.
    turns: int = 1
    odd: bool = False
    #: 0 where the unit cannot be scaled.
    degree: int = 0
    centre: complex = 0
    #: f(z + i pi) = f(z).
    periodic: bool = False
    #: f(conj z) = f(z), so on a real input a unit's weights can be conjugated.
    conjugates: bool = False
    #: f(z) = Re z.
    drops_imaginary: bool = False
    #: |f| stays near or below 1. Not a symmetry: it tells how much a unit's output weighs.
    bounded: bool = False


@dataclass(frozen=True)
class Row:
    """One activation. Its functions take its coefficients last, as floats or as real tensors."""

    function: Callable[..., Tensor]
    #: None where the incoming gradient passes through unchanged.
    pullback: Callable[..., Any] | None
    #: The constant coefficients that the bare name stands for.
    defaults: tuple[float, ...] = ()
    #: How many coefficients a parameter holds, if the activation takes one: a real parameter holds
    #: one for each feature, and a complex parameter holds two, in its two parts.
    per_feature: int = 0
    real_valued: bool = False
    #: Backward reads the output, so the pre-activation is never written.
    saves_output: bool = False
    #: Where `calibrate_` puts the pre-activations, or a function of the coefficients that says so.
    start: Start | Callable[..., Start] = (0, 1.0)
    #: The same after a real layer, if it differs.
    real_start: Start | None = None
    #: The real part on the real axis, if a real function spares the detour through complex numbers.
    on_real_axis: Callable[..., Tensor] | None = None
    #: All the ways to change a unit that the next layer can undo, or None if they are not known.
    symmetry: Symmetry | None = None

    @property
    def learnable(self) -> bool:
        """Whether it has no constant form, and so needs a module to hold its parameter."""
        return self.per_feature > 0 and not self.defaults


def _rectifier(function: Any, pullback: Any, **traits: Any) -> Row:
    """Each part starts one standard deviation into the side that passes, so depth loses little."""
    traits.setdefault("symmetry", Symmetry(degree=1))
    return Row(function, pullback, start=(0.7 + 0.7j, 1.0), real_start=(1, 1.0), **traits)


def _largest(coefficient: Tensor | float) -> float:
    return float(coefficient.abs().max()) if isinstance(coefficient, Tensor) else abs(coefficient)


def _bump(function: Any, pullback: Any) -> Row:
    """It is flat at 0, and starts about where it is steepest."""
    symmetry = Symmetry(ANY_PHASE, conjugates=True, bounded=True)
    return Row(function, pullback, real_valued=True, start=(0.7, 0.5), symmetry=symmetry)


ACTIVATIONS: dict[str, Row] = {
    "identity": Row(f.identity, None, on_real_axis=f.identity, symmetry=Symmetry()),
    "tanh": Row(
        torch.tanh,
        f.tanh_pullback,
        saves_output=True,
        start=(0, 0.2),  # Poles at +-i pi/2.
        real_start=(0, 0.6),
        on_real_axis=torch.tanh,
        symmetry=Symmetry(2, odd=True, periodic=True, bounded=True),
    ),
    "relu": _rectifier(f.relu, f.relu_pullback, saves_output=True, on_real_axis=torch.relu),
    "abs2": Row(
        f.abs2,
        f.abs2_pullback,
        real_valued=True,
        start=(1, 0.1),  # Flat at 0 and explosive far out, so stay near the fixed point.
        real_start=(1, 0.2),
        on_real_axis=torch.square,
        symmetry=Symmetry(ANY_PHASE, degree=2, conjugates=True),
    ),
    "abs": Row(
        torch.abs,
        f.abs_pullback,
        real_valued=True,
        start=(1, 0.2),  # Centred at 0 it folds every unit, and a deep stack forgets its input.
        real_start=(1, 0.5),  # A real one bends only at the fold itself.
        on_real_axis=torch.abs,
        symmetry=Symmetry(ANY_PHASE, degree=1, conjugates=True),
    ),
    "real": Row(
        f.real,
        None,
        real_valued=True,
        on_real_axis=f.identity,
        symmetry=Symmetry(drops_imaginary=True),
    ),
    "leaky_relu": _rectifier(
        f.leaky_relu, f.leaky_relu_pullback, defaults=(0.01,), on_real_axis=F.leaky_relu
    ),
    "gelu": _rectifier(f.gelu, f.gelu_pullback, on_real_axis=F.gelu, symmetry=Symmetry()),
    "silu": _rectifier(f.silu, f.silu_pullback, on_real_axis=F.silu, symmetry=Symmetry()),
    "split_tanh": Row(
        f.split_tanh,
        f.split_tanh_pullback,
        saves_output=True,
        on_real_axis=torch.tanh,
        symmetry=Symmetry(4, odd=True, bounded=True),
    ),
    "split_sigmoid": Row(
        f.split_sigmoid,
        f.split_sigmoid_pullback,
        saves_output=True,
        on_real_axis=torch.sigmoid,
        symmetry=Symmetry(4, odd=True, centre=0.5 + 0.5j, bounded=True),
    ),
    "softshrink": Row(
        f.softshrink,
        f.softshrink_pullback,
        (0.5,),
        saves_output=True,
        start=lambda lambd: (0, max(1.0, 3 * lambd)),  # Well out of the dead zone.
        on_real_axis=F.softshrink,
        symmetry=Symmetry(4, odd=True),
    ),
    "modrelu": Row(
        f.modrelu,
        f.modrelu_pullback,
        per_feature=1,
        start=lambda b: (0, max(1.0, -2 * float(b.min()))),
        symmetry=Symmetry(ANY_PHASE, odd=True, degree=1),
    ),
    # It is 0 on the real axis itself; relu is its limit from above.
    "zrelu": _rectifier(f.zrelu, f.zrelu_pullback, saves_output=True, on_real_axis=torch.relu),
    "cardioid": _rectifier(f.cardioid, f.cardioid_pullback, on_real_axis=torch.relu),
    "gabor": Row(
        f.gabor,
        f.gabor_pullback,
        (10.0, 10.0),
        per_feature=2,
        # Within the envelope, and a radian or so of the wave.
        start=lambda omega, scale: (0, 0.7 / max(0.7, _largest(omega), _largest(scale))),
        symmetry=Symmetry(bounded=True),
    ),
    "gaussian": _bump(f.gaussian, f.gaussian_pullback),
    "lorentzian": _bump(f.lorentzian, f.lorentzian_pullback),
    "odd_rational": Row(
        f.odd_rational,
        f.odd_rational_pullback,
        start=(0, 0.5),  # Turns back at r = 1.
        symmetry=Symmetry(ANY_PHASE, odd=True, bounded=True),
    ),
    "prelu": _rectifier(f.prelu, f.prelu_pullback, per_feature=2, symmetry=None),
    # It is flat at 0, and singular at +-i pi/2.
    "log_cosh": Row(f.log_cosh, f.log_cosh_pullback, start=(1, 0.3), real_start=(1, 0.5)),
    # It grows as exp |Im z|.
    "sin": Row(
        torch.sin, f.sin_pullback, start=(0, 0.3), real_start=(0, 0.7), on_real_axis=torch.sin
    ),
}


def row_of(name: str) -> Row:
    if name not in ACTIVATIONS:
        raise ValueError(f"unknown activation {name!r}; choose from {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[name]
