"""What can be done to one unit without changing the network's function."""

import math
from dataclasses import dataclass, replace

import numpy as np

#: The value of `Symmetry.turns` when every phase is allowed.
ANY_PHASE = 0
#: The first 1, 2 and 4 of these are the roots of unity of that order, with no rounding.
ROOTS = np.array([1, -1, 1j, -1j])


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
    #: f(conj z) = f(z) and the layer's input is real, so a unit's weights can be conjugated.
    conjugates: bool = False
    #: f(z) = Re z. Only an output can have it.
    drops_imaginary: bool = False
    #: |f| stays near or below 1. Not a symmetry: it tells how much a unit's output weighs.
    bounded: bool = False

    def without_biases(self) -> "Symmetry":
        """What is left when a shift has nowhere to go."""
        return replace(self, turns=1 if self.centre else self.turns, periodic=False)


_COMPLEX = {
    "identity": Symmetry(),
    "real": Symmetry(drops_imaginary=True),
    "tanh": Symmetry(2, odd=True, periodic=True, bounded=True),
    "split_tanh": Symmetry(4, odd=True, bounded=True),
    "split_sigmoid": Symmetry(4, odd=True, centre=0.5 + 0.5j, bounded=True),
    "softshrink": Symmetry(4, odd=True),
    "relu": Symmetry(degree=1),
    "leaky_relu": Symmetry(degree=1),
    "zrelu": Symmetry(degree=1),
    "cardioid": Symmetry(degree=1),
    "gelu": Symmetry(),
    "gabor": Symmetry(bounded=True),
    "abs": Symmetry(ANY_PHASE, degree=1, conjugates=True),
    "abs2": Symmetry(ANY_PHASE, degree=2, conjugates=True),
    "gaussian": Symmetry(ANY_PHASE, conjugates=True, bounded=True),
    "lorentzian": Symmetry(ANY_PHASE, conjugates=True, bounded=True),
    "odd_rational": Symmetry(ANY_PHASE, odd=True, bounded=True),
    "modrelu": Symmetry(ANY_PHASE, odd=True, degree=1),
}

#: On the real axis, these fix the weights of a network with one hidden layer (Kainen et al.).
#: There `split_tanh` is tanh, and `split_sigmoid` an affine image of it.
UNIQUE = {"tanh", "split_tanh", "split_sigmoid", "gaussian", "lorentzian", "odd_rational"}


def is_linear(name: str, constants: tuple[float, ...]) -> bool:
    """Whether the activation is linear over the reals, so that whole layers can be mixed."""
    return (name, *constants) in {("identity",), ("real",), ("leaky_relu", 1), ("softshrink", 0)}


def symmetry_of(
    name: str,
    constants: tuple[float, ...] = (),
    *,
    real: bool,
    real_input: bool = False,
    output: bool = False,
) -> Symmetry:
    """The symmetry of a hidden or output unit of a real or complex model that has biases."""
    if not output and is_linear(name, constants):
        raise ValueError(
            f"the hidden activation {name!r} is linear, so any invertible matrix can move between "
            "two layers: its symmetries have no finite description, and there is no canonical form"
        )
    symmetry = _COMPLEX[name]
    if (name, *constants) == ("leaky_relu", -1) or (real and name == "gabor"):  # both are even
        symmetry = replace(symmetry, turns=2)
    if real:
        turns = 1 if symmetry.turns == 1 else 2
        symmetry = replace(symmetry, turns=turns, centre=symmetry.centre.real, periodic=False)
    if real or not real_input:
        symmetry = replace(symmetry, conjugates=False)
    if output:  # no later weights can undo a change, so only those that f hides are left
        symmetry = replace(symmetry, turns=1 if symmetry.odd else symmetry.turns, degree=0)
    return symmetry


def whole_periods(bias: np.ndarray) -> np.ndarray:
    """The multiple of i pi that is nearest to each bias."""
    return 1j * math.pi * np.round(bias.imag / math.pi)


def phase(z: np.ndarray) -> np.ndarray:
    """z / |z|, and 1 at 0."""
    return np.divide(z, abs(z), out=np.ones_like(z), where=z != 0)
