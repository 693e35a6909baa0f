"""Dropout of whole channels of complex tensors."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._runtime.tracing import traced_whole


def _dropout_of(axes: int) -> Callable[..., Tensor]:
    name, real_dropout = f"dropout{axes}d", (F.dropout1d, F.dropout2d, F.dropout3d)[axes - 1]

    def dropout(
        input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        """Zero whole channels at random, and scale the rest by 1 / (1 - p).

        One mask serves both parts. Torch's function of this name draws it.

        Args:
            input: (N, C, ...). The result has the same shape.
            p, training, inplace: as for `dropout`.

        Examples:
            >>> bool(ck.nn.functional.{name}(torch.ones({shape}) * 1j, p=1.0).any())
            False
        """
        if not input.is_complex():
            return real_dropout(input, p, training, inplace)
        # Torch's 2-d function takes the first two axes for batch and channels, whatever the rank.
        kept = 2 if axes == 2 or input.dim() == axes + 2 else 1
        shape = [size if axis < kept else 1 for axis, size in enumerate(input.shape)]
        mask = real_dropout(input.real.new_ones(shape), p, training)
        if not training or p == 0:
            return input
        return input.mul_(mask) if inplace else input * mask

    dropout.__name__ = dropout.__qualname__ = name
    dropout.__doc__ = (dropout.__doc__ or "").format(name=name, shape=[2] * (axes + 2))
    return traced_whole(dropout)


dropout1d, dropout2d, dropout3d = map(_dropout_of, (1, 2, 3))


class Dropout1d(torch.nn.Dropout1d):
    """Zeroes whole channels in training, and scales the rest by 1 / (1 - p).

    One mask serves both parts, so the phase of what is kept does not change.

    Args:
        p: the probability that a channel is zeroed.
        inplace: write the result into the input.

    Shape:
        ([N,] C, L), and the output has the same.

    Examples:
        >>> ck.nn.Dropout1d(p=1.0)(torch.ones(1, 1, 2, dtype=torch.complex64))
        tensor([[[0.+0.j, 0.+0.j]]])
    """

    @traced_whole
    def forward(self, input: Tensor) -> Tensor:
        return dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(torch.nn.Dropout2d):
    """Zeroes whole channels in training, and scales the rest by 1 / (1 - p).

    One mask serves both parts, so the phase of what is kept does not change.

    Args:
        p: the probability that a channel is zeroed.
        inplace: write the result into the input.

    Shape:
        (N, C, H, W), and the output has the same.

    Examples:
        >>> ck.nn.Dropout2d(p=1.0)(torch.ones(1, 1, 1, 2, dtype=torch.complex64))
        tensor([[[[0.+0.j, 0.+0.j]]]])
    """

    @traced_whole
    def forward(self, input: Tensor) -> Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(torch.nn.Dropout3d):
    """Zeroes whole channels in training, and scales the rest by 1 / (1 - p).

    One mask serves both parts, so the phase of what is kept does not change.

    Args:
        p: the probability that a channel is zeroed.
        inplace: write the result into the input.

    Shape:
        ([N,] C, D, H, W), and the output has the same.

    Examples:
        >>> ck.nn.Dropout3d(p=1.0)(torch.ones(1, 1, 1, 2, dtype=torch.complex64))
        tensor([[[[0.+0.j, 0.+0.j]]]])
    """

    @traced_whole
    def forward(self, input: Tensor) -> Tensor:
        return dropout3d(input, self.p, self.training, self.inplace)
