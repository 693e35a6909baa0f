"""Each activation's formula and derivative, on tiles. A kernel takes one as a constant argument.

Complex tiles are pairs (re, im), and `c` is the pair of the activation's coefficients:

    NAME(z, c) -> (re, im)                  a real-valued one leaves its value in re
    NAME_backward(saved, g, c) -> (re, im)  then each element's share of the gradient of c[0]
                                            and of c[1], where those can be learnt

`saved` is the output or the pre-activation, as the table of activations says. Gradients follow
torch: the derivatives of the loss by the real and the imaginary part. They must be 0 where both
`saved` and g are, since padding is summed with the rest.

To add an activation, write those two functions in the file of its family.
"""

from typing import Any

from cplx_kernels.gpu.kernels.formulas import oscillating, radial, split


def formula(name: str) -> Any:
    for family in (split, radial, oscillating):
        if hasattr(family, name):
            return getattr(family, name)
    raise NotImplementedError(f"{__name__} has no Triton function called {name!r}")


def derivative(name: str) -> Any:
    return formula(f"{name}_backward")
