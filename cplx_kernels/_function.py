"""What a Python autograd function needs in order to be right under every transform of torch's."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor
from torch.autograd import forward_ad


class Transformable(torch.autograd.Function):
    """A function with one output and a `vmap` method. Use `call` instead of `apply`."""

    @classmethod
    def call(cls, *arguments: Any) -> Tensor:
        """`vectorize=True` and `is_grads_batched` use an older vmap, which ignores that method."""
        if not any(isinstance(a, Tensor) and is_legacy_batchedtensor(a) for a in arguments):
            return cls.apply(*arguments)
        level = next(n for n in itertools.count(1) if any(_has_batch(a, n) for a in arguments))
        dims = tuple(0 if _has_batch(a, level) else None for a in arguments)
        arguments = tuple(
            a if dim is None else torch._remove_batch_dim(a, level, 1, 0)
            for a, dim in zip(arguments, dims, strict=True)
        )
        info = SimpleNamespace(batch_size=len(arguments[dims.index(0)]))
        result, dim = cls.vmap(info, dims, *arguments)
        return torch._add_batch_dim(result, dim, level)


def _has_batch(argument: Any, level: int) -> bool:
    """A tensor with no batch at this level is given one, of the size that is asked for."""
    if not isinstance(argument, Tensor):
        return False
    one, two = (len(torch._remove_batch_dim(argument, level, size, 0)) for size in (1, 2))
    return one == two


def batch_first(tensor: Tensor, dim: int | None, size: int) -> Any:
    """For a `vmap` method: the tensor with the batch as its first axis, repeated if it has none."""
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


@contextmanager
def primals_of(ctx: Any) -> Iterator[list[Any]]:
    """For a `jvp` method: the saved tensors, in a state in which an outer `jvp` follows them.

    Torch switches forward mode off there, which would silently make second derivatives zero.
    """
    with forward_ad._set_fwd_grad_enabled(True):
        yield [t if t is None else forward_ad.unpack_dual(t).primal for t in ctx.saved_tensors]
