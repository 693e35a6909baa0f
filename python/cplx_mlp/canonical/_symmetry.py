"""What can be done to one unit without changing the network's function."""

import math
from dataclasses import replace

import numpy as np

from cplx_kernels._traits import Symmetry, row_of

#: The first 1, 2 and 4 of these are the roots of unity of that order, with no rounding.
ROOTS = np.array([1, -1, 1j, -1j])

#: On the real axis, these fix the weights of a network with one hidden layer (Kainen et al.).
#: There `split_tanh` is tanh, and `split_sigmoid` an affine image of it.
UNIQUE = {"tanh", "split_tanh", "split_sigmoid", "gaussian", "lorentzian", "odd_rational"}


def is_linear(name: str, constants: tuple[float, ...]) -> bool:
    """Whether the activation is linear over the reals, so that whole layers can be mixed."""
    return (name, *constants) in {("identity",), ("real",), ("leaky_relu", 1), ("softshrink", 0)}


def without_biases(symmetry: Symmetry) -> Symmetry:
    """What is left when a shift has nowhere to go."""
    return replace(symmetry, turns=1 if symmetry.centre else symmetry.turns, periodic=False)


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
    symmetry = row_of(name).symmetry
    if symmetry is None:
        raise ValueError(
            f"the symmetries of the activation {name!r} are not described, so models that use it "
            "cannot be put in canonical form, compared, aligned or merged"
        )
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
