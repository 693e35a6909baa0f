"""`einsum`, planned onto the dense, grouped and per-mode products."""

import math
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.activation.functions import run_alone
from cplx_kernels._ops.activation.fusion import ActivationLike, call_after, to_fuse
from cplx_kernels._ops.product import equations
from cplx_kernels._ops.product.equations import only, without
from cplx_kernels._ops.product.functions import grouped_linear, linear, matmul, modewise_linear
from cplx_kernels._runtime.checks import check_precision, common_dtype, widened_under_autocast
from cplx_kernels._runtime.layouts import dense
from cplx_kernels._runtime.tracing import hint, traced_whole

#: Matrices with fewer columns than this are better copied into one than multiplied one by one.
_FEWEST_COLUMNS = 16


@traced_whole
def einsum(
    equation: str,
    *operands: Tensor,
    activation: ActivationLike = None,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(torch.einsum(equation, *operands)) on our products.

    Up to five operands are multiplied in pairs, in the order that takes the least arithmetic. Torch
    does the steps that are no matrix products, such as diagonals and elementwise products.

    Args:
        equation: as for `torch.einsum`.
        operands: at least one must be complex. Unlike in torch, the others may be real.
        activation: as for `ck.linear`. Its features are along the last axis of the result.
        precision: as for `ck.linear`.

    Returns:
        The result, whose axes may lie in any order in memory, as they may in torch.

    Examples:
        >>> x, weight = torch.tensor([[1.0, 2.0]]), torch.tensor([[1j], [3 + 0j]])
        >>> ck.einsum("bi,io->bo", x, weight)
        tensor([[6.+1.j]])
    """
    check_precision(precision)
    if not isinstance(equation, str):
        raise TypeError(f"equation must be a string, but got {type(equation).__name__}")
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    dtype = _common_dtype(operands)
    tensors = [dense(widened_under_autocast(operand)) for operand in operands]
    parsed = equations.parse(equation, [tensor.dim() for tensor in tensors])
    if parsed is None or not 2 <= len(tensors) <= equations.MOST_OPERANDS:
        return _finished(torch.einsum(equation, *[t.to(dtype) for t in tensors]), None, activation)
    inputs, output = parsed
    while len(tensors) > 2:
        sizes = {label: hint(size) for label, size in _sizes(inputs, tensors).items()}
        i, j = equations.cheapest(inputs, output, sizes)[1]
        after = equations.after_step(inputs, i, j, output)
        step = contract(
            (inputs[i], inputs[j], after[-1]), tensors[i], tensors[j], None, None, precision
        )
        inputs, tensors = after, [*[t for k, t in enumerate(tensors) if k not in (i, j)], step]
    return contract(
        (inputs[0], inputs[1], output), tensors[0], tensors[1], None, activation, precision
    )


def _common_dtype(operands: tuple[Any, ...]) -> torch.dtype:
    complex_ones = [i for i, x in enumerate(operands) if isinstance(x, Tensor) and x.is_complex()]
    if not operands:
        raise ValueError("einsum needs at least one operand")
    first = complex_ones[0] if complex_ones else 0
    named = {f"operand {first}": operands[first]}
    for index, operand in enumerate(operands):
        named[f"operand {index}" if len(operands) > 1 else "its only operand"] = operand
    return common_dtype(**named)


def _sizes(inputs: list[str], tensors: list[Tensor]) -> dict[str, Any]:
    sizes: dict[str, Any] = {}
    for labels, tensor in zip(inputs, tensors, strict=True):
        for label, size in zip(labels, tensor.shape, strict=True):
            if label not in sizes or size != 1:
                sizes[label] = size
    return sizes


def _finished(z: Tensor, bias: Tensor | None, activation: ActivationLike) -> Tensor:
    z = z if bias is None else z + bias
    if activation is None:
        return z
    formula = to_fuse(activation)
    return call_after(activation, z, -1) if formula is None else run_alone(z, *formula, -1, False)


def _arranged(x: Tensor, labels: str, *groups: str) -> Tensor:
    """With one axis for each group of labels."""
    shape = [math.prod([x.shape[labels.index(c)] for c in group]) for group in groups]
    return x.permute([labels.index(c) for c in "".join(groups)]).reshape(shape)


def is_product(labels: tuple[str, str, str]) -> bool:
    """Whether the equation sums over a shared axis, and uses some value more than once."""
    a, b, output = labels
    shared, rows, columns = only(a, b), only(without(a, b), output), only(without(b, a), output)
    batched = only(shared, output)
    return len(batched) < len(shared) and bool(
        (rows and columns) or ((rows or columns) and not batched)
    )


def contract(
    labels: tuple[str, str, str],
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: ActivationLike,
    precision: str | None,
) -> Tensor:
    """activation(einsum + bias) of two operands. The bias has the result's rank, and broadcasts."""
    left, right, output = labels
    sizes = _sizes([left, right], [a, b])
    alike = all(sizes[c] == n for c, n in zip(left + right, a.shape + b.shape, strict=True))
    if not (alike and is_product(labels) and (a.is_complex() or b.is_complex())):
        dtype = torch.promote_types(a.dtype, b.dtype)
        z = torch.einsum(f"{left},{right}->{output}", a.to(dtype), b.to(dtype))
        return _finished(z, bias, activation)
    # Take diagonals, and sum the axes that nothing else has.
    left, right = only(left, right + output), only(right, left + output)
    a = a if left == labels[0] else torch.einsum(f"{labels[0]}->{left}", a)
    b = b if right == labels[1] else torch.einsum(f"{labels[1]}->{right}", b)
    if without(output, only(left, right))[-1] in left:  # The columns are to be the inner axis.
        a, b, left, right = b, a, right, left
    batch, summed = only(only(output, left), right), without(only(left, right), output)
    rows, columns = without(output, right), without(output, left)

    formula = to_fuse(activation)
    fused = formula is not None and formula[2] is None  # A parameter is tied to the last axis.
    larger, its_labels = (a, left) if hint(a.numel()) > hint(b.numel()) else (b, right)
    if any(larger.stride(its_labels.index(c)) == 1 and sizes[c] > 1 for c in batch):
        order, fused = rows + columns + batch, False
        x, w = (
            _arranged(a, left, rows, summed, *batch),
            _arranged(b, right, summed, columns, *batch),
        )
        y = modewise_linear(x, w, precision=precision)
    else:
        leading = output[: output.index(rows[0])] if rows and not batch else ""
        trailing = without(columns, leading)
        if math.prod([hint(sizes[c]) for c in trailing]) < _FEWEST_COLUMNS:
            leading, trailing = "", columns
        row = None
        if bias is not None:
            fused = fused and all(bias.shape[output.index(c)] == 1 for c in rows + leading)
            spread = [1 if c in rows + leading else sizes[c] for c in output]
            row = _arranged(bias.expand(spread), output, batch, rows + columns) if fused else None
        options: Any = {"activation": activation if fused else None, "precision": precision}
        if leading:  # As in "bixy,io->boxy", where one matrix of all the pixels would be a copy.
            order = leading + rows + trailing
            x, w = _arranged(a, left, rows, summed), _arranged(b, right, leading, summed, trailing)
            y = matmul(x, w, row, **options)
        elif not batch:
            order = rows + columns
            x, w = _arranged(a, left, rows, summed), _arranged(b, right, columns, summed)
            y = linear(x, w, None if row is None else row[0], **options)
        elif rows and output.index(rows[0]) < output.index(batch[0]):
            order = rows + batch + columns
            x = _arranged(a, left, rows, batch, summed)
            y = grouped_linear(x, _arranged(b, right, batch, columns, summed), row, **options)
        else:
            order = batch + rows + columns
            x, w = (
                _arranged(a, left, batch, rows, summed),
                _arranged(b, right, batch, summed, columns),
            )
            y = matmul(x, w, None if row is None else row[:, None], **options)
    y = y.reshape([sizes[c] for c in order]).permute([order.index(c) for c in output])
    return y if fused else _finished(y, bias, activation)
