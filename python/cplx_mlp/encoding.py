"""What a trained model needs besides its weights: how to read its inputs and its outputs."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from torch import Tensor

Label = str | int | bool


class Layout(NamedTuple):
    """How the file that a model was trained on held its samples, as far as that is known."""

    #: Of one sample, once I and Q are joined.
    shape: tuple[int, ...] | None = None
    iq_axis: int | None = None
    #: The columns that held the samples, if the file was a table.
    columns: tuple[str, ...] | None = None
    #: The array or the columns that held the targets, if they were in the same file.
    target_names: tuple[str, ...] | None = None
    #: The array that held the samples, if the file was no table.
    array: str | None = None


def same_samples(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """One of the two may be flattened, but (4, 6) against (6, 4) would scramble the features."""
    axes, other_axes = ([n for n in each if n != 1] for each in (shape, other))
    flat = min(len(axes), len(other_axes)) <= 1
    return axes == other_axes or (flat and math.prod(shape) == math.prod(other))


def kind(is_complex: bool) -> str:
    return "complex" if is_complex else "real"


@dataclass(frozen=True, eq=False)
class Scaling:
    """A model works with `(value - shift) / scale`.

    `shift` and `scale` hold one double-precision value a feature, and `shift` is complex where
    the data is.
    """

    shift: Tensor
    scale: Tensor

    def __eq__(self, other: object) -> bool:
        def same(a: object, b: object) -> bool:
            if isinstance(a, Tensor) and isinstance(b, Tensor):
                return a.dtype == b.dtype and torch.equal(a, b)
            return a == b

        return type(other) is type(self) and all(
            same(getattr(self, field.name), getattr(other, field.name)) for field in fields(self)
        )

    def width(self, dtype: torch.dtype) -> int:
        """The number of values a sample, for a model whose weights are of `dtype`."""
        return len(self.shift) * (2 if self.shift.is_complex() and not dtype.is_complex else 1)

    def apply(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        """Scale values of shape (n, ...) for a model whose weights are of `dtype`.

        Real data stays real, which halves the cost of a complex first layer (Eq. 12). A real
        model takes complex data as (re, im) pairs.
        """
        single = dtype.to_complex() if self.shift.is_complex() else dtype.to_real()
        scaled = torch.empty(len(values), len(self.shift), dtype=single)
        # Subtracting in double precision keeps a small signal on a large offset.
        block = max(1, 2**18 // len(self.shift))
        for rows, out in zip(values.split(block), scaled.split(block), strict=True):
            wide = rows.reshape(out.shape).to("cpu", self.shift.dtype, copy=True)
            out.copy_(wide.sub_(self.shift).div_(self.scale))
        if scaled.is_complex() and not dtype.is_complex:
            return torch.view_as_real(scaled).flatten(1)
        return scaled

    def undo(self, scaled: Tensor) -> Tensor:
        """The inverse of `apply`, in double precision and on the CPU.

        Args:
            scaled: a regression's output, of shape (n, outputs).

        Examples:
            >>> Scaling(torch.ones(1).double(), torch.ones(1).double()).undo(torch.tensor([[2.0]]))
            tensor([[3.]], dtype=torch.float64)
        """
        scaled = scaled.cpu()
        if self.shift.is_complex() and not scaled.is_complex():
            scaled = torch.complex(scaled[:, ::2].double(), scaled[:, 1::2].double())
        return scaled * self.scale + self.shift


@dataclass(frozen=True, eq=False)
class Encoding(Scaling):
    """How a trained model reads its inputs and its outputs. It is the model's `.encoding`.

    Attributes:
        shift, scale: one value for each feature. The model reads `(x - shift) / scale`.
        labels: a classifier's output j stands for `labels[j]`.
        head: "softmax" or "sigmoid" for a classifier, which turns its outputs into probabilities,
            and "linear" for a regression.
        targets: a regression's target scaling, else None. `targets.undo(model(x))` gives
            predictions in the targets' own units.

    Examples:
        >>> shift, scale = torch.ones(2).double(), torch.full([2], 2.0).double()
        >>> Encoding(shift, scale, ("no", "yes")).inputs(torch.tensor([[3, 5]]), torch.complex64)
        tensor([[1., 2.]])
    """

    labels: tuple[Label, ...]
    head: str = "softmax"
    targets: Scaling | None = None
    layout: Layout = Layout()  # noqa: RUF009 (a tuple)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.layout.shape or (len(self.shift),)

    def check(self, x: Tensor, name: str = "x") -> None:
        """Refuse samples of another shape or kind than those that the model was trained on."""
        features, shape = len(self.shift), self.sample_shape
        if x.ndim == 0 or not same_samples(tuple(x.shape[1:]), shape):
            raise ValueError(
                f"{name} has shape {tuple(x.shape)}, so samples of shape {tuple(x.shape[1:])}; "
                f"the model needs {features} values a sample, of shape {shape}"
            )
        if x.is_complex() != self.shift.is_complex():
            raise ValueError(
                f"{name} is {kind(x.is_complex())}; "
                f"the model was trained on {kind(self.shift.is_complex())} data"
            )

    def inputs(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """Check raw samples, and return `(x - shift) / scale` with one row for each.

        Args:
            x: (n, ...), with samples of the shape and kind that the model was trained on.
            dtype: that of the model's weights.

        Examples:
            >>> encoding = Encoding(torch.ones(2).double(), torch.ones(2).double(), ("no", "yes"))
            >>> encoding.inputs(torch.tensor([[3, 5]]), torch.complex64)
            tensor([[2., 4.]])
        """
        self.check(x)
        return self.apply(x, dtype)

    def check_sizes(self, sizes: list[int], dtype: torch.dtype) -> None:
        """Refuse an encoding that cannot belong to a model of these sizes."""
        for scaling in filter(None, (self, self.targets)):
            shift, scale = scaling.shift, scaling.scale
            if shift.ndim != 1 or scale.numel() not in (1, len(shift)):
                raise ValueError(
                    f"there are shifts of shape {tuple(shift.shape)} for {scale.numel()} scales"
                )
            if not (shift.isfinite() & scale.isfinite() & (scale != 0)).all():
                raise ValueError("the scaling is non-finite, or divides by zero")
        outputs = self.targets.width(dtype) if self.targets else len(self.labels)
        if (self.width(dtype), outputs) != (sizes[0], sizes[-1]):
            raise ValueError(
                f"the sizes are {sizes}, but the encoding is for {self.width(dtype)} inputs and "
                f"{outputs} {'targets' if self.targets else 'labels'}"
            )
