"""Layer sizes that give a complex MLP and its real twin the same number of real parameters.

Equation numbers are Mönning and Manandhar's. Their depth `k` is even and counts the weight
matrices between the first and the last, so a model has k + 1 layers of hidden units. Sizes are
matched on weights alone, as in the paper. On complex data the real twin reads 2 n_in inputs, and
for complex targets it gives 2 n_out outputs.
"""

import itertools
import math

from torch import nn

__all__ = ["budget_sizes", "matched_sizes", "real_parameters"]


def matched_sizes(
    n_in: int,
    n_out: int,
    k: int,
    width: int,
    *,
    complex: bool = True,
    complex_input: bool = False,
    complex_output: bool = False,
) -> list[int]:
    """Sizes at a fixed width: `width` throughout if real (Eq. 15), alternating if complex (Eq. 16).

    On real data the complex widths are width/2, width, ..., width/2, and every layer matches its
    twin exactly. On complex data the twin's first layer is twice as large, so the complex model
    starts at `width`. With k + 1 layers it cannot then alternate and also end at width/2: its last
    hidden layer takes the width that brings the totals closest. So it does with complex targets.

    Args:
        n_in, n_out: the numbers of inputs and outputs.
        k: the depth, an even number. There are k + 1 hidden layers.
        width: of the real twin's hidden layers. It must be even.
        complex: True gives the complex model's sizes, and False its real twin's.
        complex_input, complex_output: whether the samples and the targets are complex. The twin
            then has two inputs or outputs for each.

    Returns:
        The sizes for `MLP`: input, hidden..., output.

    Examples:
        >>> matched_sizes(784, 10, k=2, width=64)
        [784, 32, 64, 32, 10]
    """
    _check(n_in, n_out, k)
    if width < 2 or width % 2:
        raise ValueError(f"width is {width}; it must be even and at least 2, to be halved")
    real = [
        2 * n_in if complex_input else n_in,
        *[width] * (k + 1),
        2 * n_out if complex_output else n_out,
    ]
    if not complex:
        return real
    if not complex_input and not complex_output:
        return [n_in, *(width if i % 2 else width // 2 for i in range(k + 1)), n_out]
    front = [n_in, *(width if i % 2 != complex_input else width // 2 for i in range(k))]
    left = weight_count(real) / 2 - weight_count(front)
    return [*front, round(left / (front[-1] + n_out)), n_out]


def budget_sizes(
    n_in: int,
    n_out: int,
    k: int,
    budget: int,
    *,
    complex: bool = True,
    complex_input: bool = False,
    complex_output: bool = False,
) -> list[int]:
    """Sizes of one width that spend `budget` real parameters, to the nearest unit (Eq. 17, 18).

    The width m solves k m^2 + (n_in + n_out) m = budget, or budget / 2 for a complex model.

    Args:
        n_in, n_out: the numbers of inputs and outputs.
        k: the depth, an even number. There are k + 1 hidden layers.
        budget: the number of real weights. Biases are not counted.
        complex: True gives the complex model's sizes, and False its real twin's.
        complex_input, complex_output: whether the samples and the targets are complex. The twin
            then has two inputs or outputs for each.

    Returns:
        The sizes for `MLP`: input, hidden..., output.

    Examples:
        >>> budget_sizes(784, 10, k=2, budget=500_000)
        [784, 207, 207, 207, 10]
    """
    _check(n_in, n_out, k)
    if complex_input and not complex:
        n_in *= 2
    if complex_output and not complex:
        n_out *= 2
    weights = max(budget, 0) / (2 if complex else 1)
    ends = n_in + n_out
    # The positive root of k m^2 + ends m = weights, in a form that also holds at k = 0.
    width = round(2 * weights / (ends + math.sqrt(ends**2 + 4 * k * weights)))
    if width < 1:
        least = (ends + k) * (2 if complex else 1)
        raise ValueError(f"budget is {budget}; one unit a layer already takes {least} parameters")
    return [n_in, *[width] * (k + 1), n_out]


def real_parameters(model: nn.Module, *, bias: bool = True) -> int:
    """Count a model's real parameters. A complex one counts twice (Eq. 13).

    Args:
        model: any `torch.nn.Module`.
        bias: False gives the paper's count (Eq. 14), which leaves out every bias.

    Examples:
        >>> real_parameters(ck.nn.Linear(4, 2))
        20
    """
    return sum(
        parameter.numel() * (2 if parameter.is_complex() else 1)
        for name, parameter in model.named_parameters()
        if bias or name.rpartition(".")[2] != "bias"
    )


def weight_count(sizes: list[int]) -> int:
    return sum(a * b for a, b in itertools.pairwise(sizes))


def _check(n_in: int, n_out: int, k: int) -> None:
    if n_in < 1 or n_out < 1:
        raise ValueError(f"n_in is {n_in} and n_out is {n_out}; both must be at least 1")
    if k < 0 or k % 2:
        raise ValueError(f"k is {k}; it must be even and not negative: 0, 2, 4, ...")
