"""Torch's recurrent layers, which ONNX has too, and the linear recurrence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table

from cplx_kernels._ops.recurrence import definition

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
#: A gate with this bias and no weights is open, to the last bit of a double.
_OPEN = 40.0


def _shapes(x: Tensor, hx: Any, *options: Any) -> tuple[Tensor, ...]:
    states = [hx] if isinstance(hx, Tensor) else hx
    width = states[0].shape[2] * (1 + options[-2])
    return x.new_empty(*x.shape[:2], width), *(state.new_empty(state.shape) for state in states)


@contextmanager
def any_length() -> Iterator[None]:
    """Torch finds the shape of a layer's result by unrolling it, which fixes its length."""
    saved = {op: dict(op.py_kernels) for op in LAYERS}
    try:
        for op in LAYERS:
            op.py_kernels[_COMPOSITE] = decomposition_table[op] = _shapes
            op._dispatch_cache.clear()
        yield
    finally:
        decomposition_table.update(_STEP_BY_STEP)
        for op, kernels in saved.items():
            op.py_kernels.clear()
            op.py_kernels.update(kernels)
            op._dispatch_cache.clear()


def _unrolled(op: Any, x: Tensor, *rest: Any) -> Any:
    if not isinstance(x.shape[int(rest[-1])], int):
        raise RuntimeError(
            f"ONNX has no layer like this {op.overloadpacket}, so its steps are written out, and "
            "its length cannot be dynamic. Export a fixed length, and pass the state on"
        )
    return _STEP_BY_STEP[op](x, *rest)


def _lstm(x: Tensor, hx: Any, *rest: Any) -> Any:
    plain = not x.is_complex() and hx[0].shape[2] == hx[1].shape[2]
    if plain:
        return NotImplemented
    y, h, c = _unrolled(aten.lstm.input, x, hx, *rest)
    return y, h.reshape(hx[0].shape), c.reshape(hx[1].shape)  # Torch 2.11 gives them an axis more.


def _gru(x: Tensor, *rest: Any) -> Any:
    return _unrolled(aten.gru.input, x, *rest) if x.is_complex() else NotImplemented


def _rnn_tanh(x: Tensor, hx: Tensor, weights: Any, biased: bool, *rest: Any) -> Any:
    """The exporter has no RNN. A GRU that never resets and always updates is one."""
    if x.is_complex():
        return _unrolled(aten.rnn_tanh.input, x, hx, weights, biased, *rest)
    size, count, gated = hx.shape[2], 4 if biased else 2, []
    gates = torch.cat([hx.new_full((size,), _OPEN), hx.new_full((size,), -_OPEN)])
    for first in range(0, len(weights), count):
        own = [*weights[first : first + count], hx.new_zeros(size), hx.new_zeros(size)]
        gated += [F.pad(weight, (0, 0, 2 * size, 0)) for weight in own[:2]]
        gated += [torch.cat([gates, own[2]]), F.pad(own[3], (2 * size, 0))]
    return aten.gru.input(x, hx, gated, True, *rest)


LAYERS: dict[Any, Callable[..., Any]] = {
    aten.lstm.input: _lstm,
    aten.gru.input: _gru,
    aten.rnn_tanh.input: _rnn_tanh,
    aten.rnn_relu.input: lambda *given: _unrolled(aten.rnn_relu.input, *given),
}
_STEP_BY_STEP = {op: decomposition_table[op] for op in LAYERS}


def linear_recurrence(a: Tensor, x: Tensor, initial: Tensor | None, reverse: bool) -> Tensor:
    """The definition's depth follows the length. For a dynamic one, a loop doubles its reach."""
    if isinstance(x.shape[1], int):
        return definition.linear_recurrence(a, x, initial, reverse)
    if reverse:
        return linear_recurrence(a.flip(1), x.flip(1), initial, False).flip(1)
    times = torch.arange(x.shape[1], device=x.device)
    if initial is not None:
        x = x + torch.where(times[:, None] == 0, a[:, :1] * initial, 0)
    steady = isinstance(a.shape[1], int)
    # As in the definition: each squaring of one factor doubles its rounding error.
    a = a.to(torch.complex128) if steady else a

    def unfinished(reach: Tensor, *carried: Tensor) -> Tensor:
        return (reach <= carried[-1]).any()

    def double(reach: Tensor, *carried: Tensor) -> tuple[Tensor, ...]:
        """h[t] holds the last `reach` inputs, and a[t] the product of their factors."""
        a_re, a_im, h_re, h_im, times = carried
        earlier, begun = (times - reach).clamp(min=0), (times >= reach)[:, None]
        p, q = (torch.where(begun, part.index_select(1, earlier), 0.0) for part in (h_re, h_im))
        c, d = (part if steady else part.index_select(1, earlier) for part in (a_re, a_im))
        re, im = a_re.to(h_re.dtype), a_im.to(h_re.dtype)
        factors = a_re * c - a_im * d, a_re * d + a_im * c
        return 2 * reach, *factors, h_re + re * p - im * q, h_im + re * q + im * p

    parts = [
        part.clone(memory_format=torch.contiguous_format)
        for z in (a, x)
        for part in (z.real, z.imag)
    ]
    last = torch.ops.higher_order.while_loop(
        unfinished, double, (times.new_ones(()), *parts), (times,)
    )
    return torch.complex(*last[3:])
