"""Times the recurrence and the recurrent layers beside Python loops, forward plus backward.

python -m bench.sequences [--device cuda]
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import cplx_kernels as ck
from bench import versus


def with_gradients(function: Callable[[], Tensor], leaves: Sequence[Tensor]) -> versus.Call:
    torch.manual_seed(0)
    grad = torch.randn_like(function())
    return lambda: torch.autograd.grad(function(), leaves, grad)


def recurrence_loop(a: Tensor, x: Tensor, dim: int) -> Tensor:
    frames = x.unbind(dim)
    factors = a.unbind(dim) if a.shape == x.shape else [a.flatten()] * len(frames)
    h, states = torch.zeros_like(frames[0]), []
    for factor, frame in zip(factors, frames, strict=True):
        states.append(h := factor * h + frame)
    return torch.stack(states, dim)


def recurrences(device: torch.device) -> Iterator[versus.Pair]:
    for title, factors, shape, dim in [
        ("recurrence, 8x1024x256", (256,), (8, 1024, 256), 1),
        ("the same, with changing factors", (8, 1024, 256), (8, 1024, 256), 1),
        ("the same, with time on the last axis", (256, 1), (8, 256, 1024), 2),
    ]:
        a, x = (torch.randn(s, dtype=torch.complex64, device=device) for s in (factors, shape))
        leaves = (0.9 * a.sgn()).requires_grad_(), x.requires_grad_()
        pair = (
            partial(recurrence_loop, *leaves, dim),
            partial(ck.linear_recurrence, *leaves, dim=dim),
        )
        yield title, *(with_gradients(each, leaves) for each in pair)


def layer_loop(layer: nn.RNNBase, x: Tensor) -> Tensor:
    """The layer's formulas on torch's complex products."""
    h = x.new_zeros(x.shape[1], layer.hidden_size)
    state, outputs = torch.view_as_real(h), []
    for frame in x.unbind():
        given = torch.view_as_real(F.linear(frame, layer.weight_ih_l0, layer.bias_ih_l0))
        kept = torch.view_as_real(F.linear(h, layer.weight_hh_l0, layer.bias_hh_l0))
        if layer.mode == "LSTM":
            i, f, g, o = (given + kept).chunk(4, 1)
            state = f.sigmoid() * state + i.sigmoid() * g.tanh()
            y = o.sigmoid() * state.tanh()
        elif layer.mode == "GRU":
            (r, z, n), (r_h, z_h, n_h) = given.chunk(3, 1), kept.chunk(3, 1)
            y = state = (n + (r + r_h).sigmoid() * n_h).tanh().lerp(state, (z + z_h).sigmoid())
        else:
            y = (given + kept).tanh()
        outputs.append(h := torch.view_as_complex(y))
    return torch.stack(outputs)


def layers(device: torch.device) -> Iterator[versus.Pair]:
    for kind in ck.nn.LSTM, ck.nn.GRU, ck.nn.RNN:
        for batch, inputs, size in (1, 32, 32), (8, 64, 64), (16, 64, 128):
            layer = kind(inputs, size, device=device)
            x = torch.randn(200, batch, inputs, dtype=torch.complex64, device=device)
            pair = partial(layer_loop, layer, x), lambda layer=layer, x=x: layer(x)[0]
            title = f"`{kind.__name__}({inputs}, {size})`, 200 steps of batch {batch}"
            yield title, *(with_gradients(each, list(layer.parameters())) for each in pair)


def main() -> None:
    options = versus.parse(argparse.ArgumentParser(description=__doc__))
    torch.manual_seed(0)
    versus.report([*recurrences(options.device), *layers(options.device)], 1e-4, options)


if __name__ == "__main__":
    main()
