"""Tensors as a plan knows them: a type, a layout and a place, but no memory."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

#: The slot of the one allocation that a replay makes. Other slots count the call's tensors.
WORKSPACE = -1


@dataclass(frozen=True)
class View:
    slot: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    #: Bytes from the first element of the slot's tensor.
    offset: int = 0

    def __getitem__(self, index: slice | tuple[slice, ...]) -> "View":
        """Ranges of the leading axes, with no steps."""
        shape, offset = list(self.shape), self.offset
        for axis, part in enumerate(index if isinstance(index, tuple) else (index,)):
            start, stop, _ = part.indices(shape[axis])
            shape[axis] = stop - start
            offset += start * self.strides[axis] * self.dtype.itemsize
        return replace(self, shape=tuple(shape), offset=offset)

    def with_rank(self, rank: int) -> "View":
        """With leading axes of size 1 added."""
        absent = rank - len(self.shape)
        return replace(self, shape=(1,) * absent + self.shape, strides=(0,) * absent + self.strides)

    def reshaped(self, *shape: int) -> "View":
        """Of a contiguous view."""
        return replace(self, shape=shape, strides=contiguous_strides(shape))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Blocks:
    """A matrix that the tensor memory accelerator reads, in blocks of this shape."""

    view: View
    shape: tuple[int, int]

    @property
    def dtype(self) -> torch.dtype:
        return self.view.dtype


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def describe(tensors: tuple[Tensor | None, ...]) -> list[View | None]:
    return [
        None if tensor is None else View(slot, tensor.dtype, tuple(tensor.shape), tensor.stride())
        for slot, tensor in enumerate(tensors)
    ]


def strided(name: str, view: View | None, axes: str) -> dict[str, Any]:
    """A pointer argument, and a stride for each of `axes`: "row column" gives x_row, x_column.

    A missing tensor or leading axis has stride 0.
    """
    names = [f"{name}_{axis}" for axis in axes.split()]
    strides = (0,) * len(names) if view is None else view.with_rank(len(names)).strides
    return {name: view, **dict(zip(names, strides, strict=True))}
