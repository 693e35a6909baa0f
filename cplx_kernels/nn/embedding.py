"""A table of complex vectors."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._runtime.checks import check_tensors, layer_dtype
from cplx_kernels._runtime.layouts import as_complex, as_reals
from cplx_kernels._runtime.tracing import traced_whole
from cplx_kernels._runtime.transformable import Tensors, Transformable, is_transformed


@dataclass
class _SparseLookup(Transformable):
    """A sparse gradient cannot pass through a real view."""

    padding_idx: int | None
    scale_grad_by_freq: bool

    def forward(self, *inputs: Tensor) -> Tensor:
        return F.embedding(inputs[0], inputs[1], self.padding_idx)

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        rows = len(saved[1])
        padding = -1 if self.padding_idx is None else self.padding_idx % rows
        rest = rows, padding, self.scale_grad_by_freq, True
        return torch.ops.aten.embedding_backward(grad, saved[0], *rest)


@traced_whole
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Look up rows of a complex table. Torch's own function has no gradient for one.

    Args:
        input: integer indices, of any shape.
        weight: complex, (rows, features).
        padding_idx, scale_grad_by_freq, sparse: as in `torch.nn.functional.embedding`.
        max_norm, norm_type: rows that are looked up are first shrunk to this norm of their moduli,
            in place.

    Returns:
        (*input.shape, features).

    Examples:
        >>> ck.nn.functional.embedding(torch.tensor([1]), torch.tensor([[1j], [2j]]))
        tensor([[0.+2.j]])
    """
    check_tensors(input=input, weight=weight)
    if not weight.is_complex() or weight.dim() != 2:
        raise RuntimeError(
            f"weight is {weight.dtype} with shape {list(weight.shape)}, but must be a complex "
            "matrix"
        )
    if input.dtype not in (torch.int32, torch.int64):
        raise RuntimeError(f"input is {input.dtype}, but must hold indices, as int32 or int64")
    if max_norm is not None:
        rows, table = input.flatten().long(), weight.detach()
        chosen = table[rows]
        norms = torch.linalg.vector_norm(chosen, norm_type, 1, keepdim=True)
        table[rows] = chosen * torch.where(norms > max_norm, max_norm / (norms + 1e-7), 1)
    if not (torch.is_grad_enabled() or is_transformed() or torch.compiler.is_compiling()):
        return F.embedding(input, weight, padding_idx)
    if sparse and not torch.compiler.is_compiling():
        return _SparseLookup(padding_idx, scale_grad_by_freq)(input, weight)
    return as_complex(
        F.embedding(input, as_reals(weight), padding_idx, None, 2.0, scale_grad_by_freq)
    )


class Embedding(torch.nn.Embedding):
    """`torch.nn.Embedding` with complex vectors, which start with a mean |z|^2 of 1.

    Args:
        num_embeddings, embedding_dim, padding_idx, scale_grad_by_freq, sparse: as in torch.
        max_norm, norm_type: as in torch, for the norm of a vector's moduli.
        _weight, _freeze: what `from_pretrained` passes.
        device, dtype: of the weight. `dtype=None` means complex64.

    Shape:
        Integer indices of any shape give (*shape, embedding_dim).

    Examples:
        >>> ck.nn.Embedding(10, 4)(torch.tensor([[1, 2, 1]])).shape
        torch.Size([1, 3, 4])
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, _weight, _freeze
        super().__init__(num_embeddings, embedding_dim, *options, device, layer_dtype(dtype))

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return embedding(input, self.weight, self.padding_idx, *options)
