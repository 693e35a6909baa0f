"""What a trained classifier needs besides its weights: the input scaling and the label names."""

from dataclasses import dataclass

import torch
from torch import Tensor

Label = str | int | bool


@dataclass(frozen=True, eq=False)
class Encoding:
    """The model reads `(x - shift) / scale`, and its output j stands for `labels[j]`.

    `shift` and `scale` hold one double-precision value a feature, and `shift` is complex where
    the data is. `head` is "softmax" or "sigmoid": what turns the outputs into probabilities.
    """

    shift: Tensor
    scale: Tensor
    labels: tuple[Label, ...]
    head: str = "softmax"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Encoding)
            and (self.labels, self.head) == (other.labels, other.head)
            and self.shift.dtype == other.shift.dtype
            and torch.equal(self.shift, other.shift)
            and torch.equal(self.scale, other.scale)
        )

    def inputs(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """Scale raw samples, of shape (n, ...), for a model whose weights are of `dtype`.

        Real data stays real, which halves the cost of a complex first layer (Eq. 12). A real
        model reads complex data as (re, im) pairs.
        """
        features = len(self.shift)
        if x.ndim == 0 or x.shape[1:].numel() != features:
            raise ValueError(
                f"x has shape {tuple(x.shape)}; the model needs (samples, {features}), "
                f"or any trailing shape of {features} values"
            )
        if x.is_complex() and not self.shift.is_complex():
            raise ValueError("x is complex; the model was trained on real data")
        single = dtype.to_complex() if self.shift.is_complex() else dtype.to_real()
        scaled = torch.empty(len(x), features, dtype=single)
        # Subtracting in double precision keeps a small signal on a large offset.
        block = max(1, 2**18 // features)
        for rows, out in zip(x.split(block), scaled.split(block), strict=True):
            wide = rows.reshape(out.shape).to("cpu", self.shift.dtype, copy=True)
            out.copy_(wide.sub_(self.shift).div_(self.scale))
        if scaled.is_complex() and not dtype.is_complex:
            return torch.view_as_real(scaled).flatten(1)
        return scaled
