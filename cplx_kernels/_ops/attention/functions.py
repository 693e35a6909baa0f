"""Attention on complex tensors.

Re(q conj k) is the dot product of q's and k's real views, and a real weight acts on both parts of a
value alike. So complex attention is torch's fused real attention, with heads twice as wide.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._runtime.checks import check_tensors
from cplx_kernels._runtime.layouts import as_complex, as_reals, without_autocast
from cplx_kernels._runtime.tracing import traced_whole
from cplx_kernels._runtime.trust import Random, checked


def _example(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *rest: Any) -> tuple[Any, ...]:
    """Torch chooses a kernel by the rank, the head's width and its alignment, and the options."""
    (_, is_causal, _, enable_gqa), size = rest, q.shape[-1]
    width = 6 if size % 4 else 16 if size <= 64 else 96 if size <= 128 else 160
    batch = (2,) if q.dim() == 4 else ()
    queries, keys = (
        Random((*batch, n, 70, width), torch.float32) for n in (4, 2 if enable_gqa else 4)
    )
    bias = None if mask is None else Random((70, 70), torch.float32, requires_grad=False)
    return queries, keys, keys, bias, 0.0, is_causal, 1 / width, enable_gqa


def _unfused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *rest: Any) -> Tensor:
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -torch.inf)
    math = torch.ops.aten._scaled_dot_product_attention_math
    return math(q, k, v, mask, *rest[:2], scale=rest[2], enable_gqa=rest[3])[0]


@checked("torch's fused attention", _example, _unfused)
def _fused(*arguments: Any) -> Tensor:
    q, k, v, mask, dropout_p, is_causal, scale, enable_gqa = arguments
    return F.scaled_dot_product_attention(
        q, k, v, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )


@traced_whole
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Compute softmax(scale Re(query key^H) + mask) value.

    Args:
        query: (..., L, E).
        key: (..., S, E).
        value: (..., S, Ev). Any of the three may be real.
        attn_mask: broadcasts to (..., L, S). It is boolean, with True where a key takes part, or
            real and added to the scores. A query whose keys are all masked gives zeros.
        scale: None is 1 / sqrt(E).
        dropout_p, is_causal, enable_gqa: as in `torch.nn.functional.scaled_dot_product_attention`.

    Returns:
        (..., L, Ev), complex.

    Examples:
        >>> q = torch.randn(2, 4, 10, 8, dtype=torch.complex64)
        >>> ck.scaled_dot_product_attention(q, q, q, is_causal=True).shape
        torch.Size([2, 4, 10, 8])
    """
    check_tensors(query=query, key=key, value=value)
    if attn_mask is not None and attn_mask.is_complex():
        raise TypeError(f"attn_mask is {attn_mask.dtype}, but must be boolean or real")
    q, k, v = (
        as_reals(z.to(torch.promote_types(z.dtype, torch.complex64))) for z in (query, key, value)
    )
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    with without_autocast(q):
        output = _fused(q, k, v, attn_mask, dropout_p, is_causal, scale, enable_gqa)
    return as_complex(output)


def attend_with_weights(
    query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None, dropout_p: float
) -> tuple[Tensor, Tensor]:
    """Attention that also returns its weights, which the fused kernel never stores.

    The operands and the result are (length, N, heads x width), and the weights (N, heads, L, S).
    """
    (queries, batch, features), keys = query.shape, key.shape[0]
    count, width = batch * heads, features // heads
    q, k, v = (
        torch.view_as_real(z.resolve_conj()).reshape(z.shape[0], count, 2 * width).transpose(0, 1)
        for z in (query, key, value)
    )
    with without_autocast(query):
        scores = torch.bmm(q * width**-0.5, k.mT).view(batch, heads, queries, keys)
        if mask is None:
            weights = scores.softmax(-1)
        else:
            blind = mask.isneginf().all(-1, keepdim=True)
            weights = (scores + mask.masked_fill(blind, 0)).softmax(-1).masked_fill(blind, 0)
        weights = F.dropout(weights, dropout_p) if dropout_p else weights
        mixed = torch.bmm(weights.flatten(0, 1), v).transpose(0, 1)
    return torch.view_as_complex(mixed.reshape(queries, batch, features, 2)), weights
