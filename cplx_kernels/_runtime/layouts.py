"""Real views of complex tensors, and sparse, nested and distributed tensors."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor


def is_sparse(tensor: Tensor) -> bool:
    return tensor.layout not in (torch.strided, torch.jagged)


def is_distributed(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh")  # DTensor's module is slow to import.


def dense(tensor: Tensor) -> Tensor:
    return tensor.to_dense() if is_sparse(tensor) else tensor


def product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """a @ b in the given complex type. A sparse matrix stays sparse, since it may be vast."""
    if not (is_sparse(a) or is_sparse(b)):
        return a.to(dtype) @ b.to(dtype)
    if b.dim() > 2 or (a.dim() != 2 and is_sparse(a)):  # Torch's batched products are dense.
        return product(dense(a), dense(b), dtype)
    if a.dim() != 2:
        rows = a.reshape(a.shape[:-1].numel(), a.shape[-1])
        return product(rows, b, dtype).reshape(*a.shape[:-1], b.shape[1])
    # Torch cannot differentiate the cast of a sparse matrix, so a real one meets each part in turn.
    if not (a.is_complex() or is_sparse(b)):
        return torch.complex(a @ b.real, a @ b.imag)
    if not (b.is_complex() or is_sparse(a)):
        return torch.complex(a.real @ b, a.imag @ b)
    return a.to(dtype) @ b.to(dtype)


def over_sparse(function: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    """An elementwise function of a sparse tensor, which stays sparse if 0 gives 0."""
    if function(torch.zeros(1, dtype=z.dtype, device=z.device)).any():
        return function(z.to_dense())
    listed = z.to_sparse_coo().coalesce()
    values = function(listed.values())
    y = torch.sparse_coo_tensor(
        listed.indices(), values, z.shape, is_coalesced=True, check_invariants=False
    )
    blocked = z.layout in (torch.sparse_bsr, torch.sparse_bsc)
    return y.to_sparse(layout=z.layout, blocksize=z.values().shape[-2:] if blocked else None)


def over_shards(
    function: Callable[[Tensor, Tensor | None], Tensor], z: Any, parameter: Any, dim: int
) -> Tensor:
    """An elementwise function of a DTensor, on each rank's shard, so that it needs no rules.

    The parameter has one value, or one for each index of `dim`. A plain one counts as replicated.
    """
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    mesh = z.device_mesh
    placements = [Replicate() if each.is_partial() else each for each in z.placements]
    if parameter is not None:
        features = dim % z.dim() if parameter.numel() > 1 else None
        split = [features is not None and each.is_shard(features) for each in placements]
        if not is_distributed(parameter):
            parameter = DTensor.from_local(parameter, mesh)
        parameter = parameter.redistribute(mesh, [Shard(0) if s else Replicate() for s in split])
        sums = [
            Shard(0) if s else each if each.is_replicate() else Partial()
            for s, each in zip(split, placements, strict=True)
        ]
        parameter = parameter.to_local(grad_placements=sums)
    y = function(z.redistribute(mesh, placements).to_local(), parameter).contiguous()
    strides = torch.empty(z.shape, device="meta").stride()
    return DTensor.from_local(y, mesh, placements, shape=z.shape, stride=strides)


def over_jagged(
    function: Callable[..., Tensor], arguments: tuple[Any, ...], name: str, own_axes: int | None
) -> Tensor:
    """Apply a function of the first argument's last axes to the values of a nested tensor."""
    x, *rest = arguments
    if (
        own_axes is None
        or any(isinstance(other, Tensor) and other.is_nested for other in rest)
        or x.layout != torch.jagged
        or x._ragged_idx >= x.dim() - own_axes
    ):
        raise RuntimeError(
            f"{name} cannot take this nested tensor: pad it with torch.nested.to_padded_tensor, or "
            "pass its pieces one by one. Only the input of a linear layer or an activation may be "
            "nested, with layout=torch.jagged and features that are not ragged"
        )
    values = function(x.values().unsqueeze(0), *rest).squeeze(0)
    if values.requires_grad and (values.is_complex() or (x.is_complex() and x.requires_grad)):
        raise RuntimeError(
            f"torch cannot differentiate complex nested tensors. Call {name} under torch.no_grad, "
            "or train on the input's .values() or on torch.nested.to_padded_tensor of it"
        )
    return torch.nested.nested_tensor_from_jagged(
        values, x.offsets(), x.lengths(), x._ragged_idx, x._maybe_min_seqlen, x._maybe_max_seqlen
    )


def as_reals(z: Tensor) -> Tensor:
    """(..., E) complex as (..., 2E) real."""
    return torch.view_as_real(z.resolve_conj()).flatten(-2)


def as_complex(reals: Tensor) -> Tensor:
    """(..., 2E) real as (..., E) complex.

    It is a copy: `torch.compile` raises on an input that is a complex view of such a tensor.
    """
    pairs = reals.unflatten(-1, (reals.shape[-1] // 2, 2))
    return torch.view_as_complex(pairs.clone(memory_format=torch.contiguous_format))


def without_autocast(like: Tensor) -> AbstractContextManager[Any]:
    """Autocast would round the real views to 16 bits, for which there is no complex type."""
    if not (torch.compiler.is_compiling() or torch._C._is_any_autocast_enabled()):
        return nullcontext()
    return torch.autocast("cpu" if like.is_meta else like.device.type, enabled=False)
