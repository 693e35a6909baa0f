"""The linear recurrence in plain torch, on (groups, steps, channels).

Each axis of `a` may have size 1 instead, and `initial` is (groups, 1, channels).
"""

import torch
from torch import Tensor


def _scan(a: Tensor, x: Tensor) -> Tensor:
    """From a state of 0. Two steps make one of a recurrence half as long, so the work is linear."""
    steps = x.shape[1]
    if steps < 2:
        return x
    pairs = steps // 2

    def every_other(t: Tensor, first: int, count: int) -> Tensor:
        return t if t.shape[1] == 1 else t[:, first : first + 2 * count : 2]

    later = every_other(a, 1, pairs)
    factors = later * every_other(a, 0, pairs)
    odd = _scan(factors, later.to(x.dtype) * every_other(x, 0, pairs) + x[:, 1::2])
    rest = (steps - 1) // 2
    even = torch.cat(
        [x[:, :1], every_other(a, 2, rest).to(x.dtype) * odd[:, :rest] + x[:, 2::2]], 1
    )
    return torch.cat([torch.stack([even[:, :pairs], odd], 2).flatten(1, 2), even[:, pairs:]], 1)


def linear_recurrence(a: Tensor, x: Tensor, initial: Tensor | None, reverse: bool) -> Tensor:
    if reverse:
        return linear_recurrence(a.flip(1), x.flip(1), initial, False).flip(1)
    first = x[:, :1] + a[:, :1] * (0 if initial is None else initial)
    # Squaring one factor again and again doubles its rounding error each time.
    wide = a.shape[1] == 1 and a.device.type in ("cpu", "cuda")
    return _scan(a.to(torch.complex128) if wide else a, torch.cat([first, x[:, 1:]], 1))
