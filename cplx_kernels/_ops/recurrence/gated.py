"""RNN, GRU and LSTM: torch's formulas, with complex products and gates that act on each part.

That is torch's real layer on Eq. 11's weights, so a long sequence runs on its fused kernels. A
single step uses our products instead, which need no such weights to be built.

A `mode` is torch's name for the kind of layer. `Weights` are those of one layer and direction.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cplx_kernels._ops.product.functions import linear
from cplx_kernels._runtime.layouts import as_complex, as_reals, without_autocast
from cplx_kernels._runtime.routing import shortcut
from cplx_kernels._runtime.tracing import is_exporting


class Weights(NamedTuple):
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None


def _gates(given: Tensor, kept: Tensor, last: Tensor, mode: str) -> list[Tensor]:
    given, kept, last = (torch.view_as_real(z.resolve_conj()) for z in (given, kept, last))
    if mode == "GRU":
        size = last.shape[-2]
        (gates, new), (more, old) = given.split(2 * size, -2), kept.split(2 * size, -2)
        reset, update = (gates + more).sigmoid().chunk(2, -2)
        return [torch.view_as_complex(new.addcmul(reset, old).tanh().lerp(last, update))]
    sums = given + kept
    if mode != "LSTM":
        return [torch.view_as_complex(sums.tanh() if mode == "RNN_TANH" else sums.relu())]
    inward, forget, _, outward = sums.sigmoid().chunk(4, -2)
    c = (inward * sums.chunk(4, -2)[2].tanh()).addcmul(forget, last)
    return [torch.view_as_complex(outward * c.tanh()), torch.view_as_complex(c)]


def step(mode: str, x: Tensor, states: Sequence[Tensor], w: Weights) -> list[Tensor]:
    """The next states: h, and for an LSTM also c."""
    given, kept = linear(x, w.weight_ih, w.bias_ih), linear(states[0], w.weight_hh, w.bias_hh)
    operands = given, kept, states[-1], mode
    h, *c = shortcut("small_gates", *operands) or _gates(*operands)
    return [h if w.weight_hr is None else linear(h, w.weight_hr), *c]


def by_steps(
    mode: str,
    x: Tensor,
    states: Sequence[Tensor],
    layers: Sequence[Sequence[Weights]],
    dropout: float,
) -> tuple[Tensor, list[Tensor]]:
    """The outputs for x of (steps, batch, features), and the last states."""
    starts, finals = zip(*(state.unbind() for state in states), strict=True), []
    for depth, directions in enumerate(layers):
        if depth and dropout:
            x = as_complex(torch.dropout(as_reals(x), dropout, True))
        outputs = []
        for order, weights in zip((1, -1), directions, strict=False):
            current: Sequence[Tensor] = next(starts)
            found = []
            for frame in x.unbind()[::order]:
                current = step(mode, frame, current, weights)
                found.append(current[0])
            outputs.append(torch.stack(found[::order]))
            finals.append(current)
        x = outputs[0] if len(outputs) == 1 else torch.cat(outputs, -1)
    return x, [torch.stack(each) for each in zip(*finals, strict=True)]


def _real_form(t: Tensor) -> Tensor:
    """A bias as its parts, and a weight with a 2x2 block for each element."""
    return as_reals(t if t.dim() == 1 else torch.stack([t.conj(), 1j * t.conj()], 1).flatten(0, 1))


def _run_in_torch(mode: str, *arguments: Any) -> Any:
    return getattr(torch, mode.lower())(*arguments)


#: `torch.compile` cannot differentiate those kernels, and breaks its graph at torch's layers too.
_run_uncompiled = torch._disable_dynamo(_run_in_torch)


def fused(
    mode: str,
    x: Tensor,
    states: Sequence[Tensor],
    layers: Sequence[Sequence[Weights]],
    dropout: float,
    training: bool,
    batch_sizes: Tensor | None,
) -> tuple[Tensor, list[Tensor]]:
    """As `by_steps`. With `batch_sizes`, x is the data of a packed sequence."""
    weights = [_real_form(t) for layer in layers for w in layer for t in w if t is not None]
    starts: Any = [as_reals(state).contiguous() for state in states]
    has_bias, both_ways = layers[0][0].bias_ih is not None, len(layers[0]) == 2
    rest = (
        starts if mode == "LSTM" else starts[0],
        weights,
        has_bias,
        len(layers),
        dropout,
        training,
        both_ways,
    )
    run = _run_in_torch if is_exporting() else _run_uncompiled
    with without_autocast(x):
        if batch_sizes is None:
            y, *finals = run(mode, as_reals(x), *rest, False)
        else:
            y, *finals = run(mode, as_reals(x), batch_sizes, *rest)
    return as_complex(y), [as_complex(state) for state in finals]
