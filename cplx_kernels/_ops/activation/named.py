"""Each activation as a function. Those that torch has take its arguments."""

from collections.abc import Callable

from torch import Tensor

from cplx_kernels._ops.activation.functions import run_alone
from cplx_kernels._runtime.checks import check_tensors, finite


def _plain(name: str, formula: str, of_example: str) -> Callable[[Tensor], Tensor]:
    def function(input: Tensor) -> Tensor:
        return run_alone(input, name, (), None, -1, False)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"""{formula}, elementwise.

    Args:
        input: of any shape. The result has the same.

    Examples:
        >>> ck.nn.functional.{name}(torch.tensor([1 - 2j]))
        tensor([{of_example}])
    """
    return function


abs = _plain("abs", "|z|", "2.2361")
abs2 = _plain("abs2", "|z|^2", "5.")
cardioid = _plain("cardioid", "z (1 + cos arg z) / 2", "0.7236-1.4472j")
gaussian = _plain("gaussian", "exp(-|z|^2)", "0.0067")
identity = _plain("identity", "z", "1.-2.j")
log_cosh = _plain("log_cosh", "log cosh z", "0.2205-2.1119j")
lorentzian = _plain("lorentzian", "1 / (1 + |z|^2)", "0.1667")
odd_rational = _plain("odd_rational", "z / (1 + |z|^2)", "0.1667-0.3333j")
real = _plain("real", "Re z", "1.")
sin = _plain("sin", "sin z", "3.1658-1.9596j")
split_sigmoid = _plain("split_sigmoid", "The logistic sigmoid of each part", "0.7311+0.1192j")
split_tanh = _plain("split_tanh", "tanh of each part", "0.7616-0.9640j")
tanh = _plain("tanh", "The complex tanh z", "1.1667+0.2435j")
zrelu = _plain("zrelu", "z where both of its parts are positive, else 0", "0.+0.j")


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """ReLU of each part.

    Args:
        input: of any shape. The result has the same.
        inplace: write the result into the input.

    Examples:
        >>> ck.nn.functional.relu(torch.tensor([1 - 2j]))
        tensor([1.+0.j])
    """
    return run_alone(input, "relu", (), None, -1, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Leaky ReLU of each part.

    Args:
        input: of any shape. The result has the same.
        negative_slope: what a negative part is multiplied by.
        inplace: write the result into the input.

    Examples:
        >>> ck.nn.functional.leaky_relu(torch.tensor([1 - 2j]), 0.5)
        tensor([1.-1.j])
    """
    constants = (finite("negative_slope", negative_slope),)
    return run_alone(input, "leaky_relu", constants, None, -1, inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Leaky ReLU of each part, with learnt slopes.

    Args:
        input: of any shape. The result has the same.
        weight: (1,), or a value for each index of axis 1. A complex one has a slope for each part,
            and a real one serves both.

    Examples:
        >>> ck.nn.functional.prelu(torch.tensor([1 - 2j]), torch.tensor([0.5]))
        tensor([1.-1.j])
    """
    check_tensors(weight=weight)
    slopes = weight if weight.is_complex() else weight * (1 + 1j)
    return run_alone(input, "prelu", (), slopes.flatten(), 1, False)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """GELU of each part.

    Args:
        input: of any shape. The result has the same.
        approximate: only "none", the exact form.

    Examples:
        >>> ck.nn.functional.gelu(torch.tensor([1 - 2j]))
        tensor([0.8413-0.0455j])
    """
    if approximate != "none":
        raise ValueError(f"approximate must be 'none', the exact form, but got {approximate!r}")
    return run_alone(input, "gelu", (), None, -1, False)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """SiLU of each part.

    Args:
        input: of any shape. The result has the same.
        inplace: write the result into the input.

    Examples:
        >>> ck.nn.functional.silu(torch.tensor([1 - 2j]))
        tensor([0.7311-0.2384j])
    """
    return run_alone(input, "silu", (), None, -1, inplace)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each part toward 0, and stop there.

    Args:
        input: of any shape. The result has the same.
        lambd: how far a part moves. It must not be negative.

    Examples:
        >>> ck.nn.functional.softshrink(torch.tensor([1 - 2j]))
        tensor([0.5000-1.5000j])
    """
    if lambd < 0:
        raise ValueError(f"lambd must not be negative, but got {lambd}")
    return run_alone(input, "softshrink", (finite("lambd", lambd),), None, -1, False)


def modrelu(input: Tensor, bias: Tensor, *, dim: int = -1) -> Tensor:
    """relu(|z| + bias) z / |z|, elementwise.

    Args:
        input: of any shape. The result has the same.
        bias: real, with one value, or one for each index of `dim`.
        dim: the axis of the features.

    Examples:
        >>> ck.nn.functional.modrelu(torch.tensor([2j]), torch.tensor([-0.5]))
        tensor([0.+1.5000j])
    """
    check_tensors(**{"modrelu's bias": bias})
    return run_alone(input, "modrelu", (), bias.flatten(), dim, False)


def gabor(input: Tensor, omega: float = 10.0, scale: float = 10.0) -> Tensor:
    """The wavelet exp(i omega z - |scale z|^2), elementwise.

    Args:
        input: of any shape. The result has the same.
        omega, scale: its frequency, and the inverse of its width. `ck.nn.Gabor` can learn them.

    Examples:
        >>> ck.nn.functional.gabor(torch.tensor([0j]))
        tensor([1.+0.j])
    """
    constants = finite("omega", omega), finite("scale", scale)
    return run_alone(input, "gabor", constants, None, -1, False)
