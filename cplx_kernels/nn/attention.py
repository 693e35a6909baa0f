"""Multi-head attention on complex tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.attention.functions import attend_with_weights, scaled_dot_product_attention
from cplx_kernels._ops.product.functions import linear
from cplx_kernels._runtime.checks import check_precision, layer_dtype
from cplx_kernels._runtime.tracing import traced_whole
from cplx_kernels.nn._base import tensors_of
from cplx_kernels.nn.linear import Linear


def _additive(name: str, mask: Tensor, shapes: list[tuple[int, ...]], like: Tensor) -> Tensor:
    """A mask as real numbers to add to the scores. True, in a boolean one, hides a key."""
    if tuple(mask.shape) not in shapes:
        allowed = " or ".join(str(list(shape)) for shape in shapes)
        raise RuntimeError(f"{name} has shape {list(mask.shape)}, but must have shape {allowed}")
    if mask.dtype == torch.bool:
        return torch.where(mask, -torch.inf, like.real.new_zeros(()))
    mask = mask.real  # Torch's containers turn a boolean mask into one of the input's dtype.
    if not mask.is_floating_point():
        raise TypeError(f"{name} is {mask.dtype}, but must be boolean or floating-point")
    return mask.to(like.real.dtype)


class MultiheadAttention(torch.nn.Module):
    """Attention with complex projections. A head computes softmax(Re(Q K^H) / sqrt(head_dim)) V.

    It has the masks, the `state_dict` and the seeded initial values of
    `torch.nn.MultiheadAttention`, and is called in the same way. The attention weights are real,
    and are zero for a query whose keys are all masked. As in torch, the fused kernel runs only with
    `need_weights=False`.

    Args:
        embed_dim: E, the number of complex features. It must be a multiple of `num_heads`.
        num_heads, dropout, bias, add_bias_kv, add_zero_attn, kdim, vdim: as in torch.
        batch_first: put N before L and S in the inputs and the output.
        device, dtype: of the parameters. `dtype=None` means complex64.
        precision: of the projections; see `ck.linear`.

    Shape:
        A query of (L, [N,] E), a key of (S, [N,] kdim) and a value of (S, [N,] vdim) give an output
        of (L, [N,] E), and weights of ([N,] L, S) or None.

    Examples:
        >>> layer = ck.nn.MultiheadAttention(16, 4, batch_first=True)
        >>> x = torch.randn(2, 10, 16, dtype=torch.complex64)
        >>> layer(x, x, x, need_weights=False)[0].shape
        torch.Size([2, 10, 16])
    """

    #: Keeps torch's transformer layers off their fused path, which is for real tensors.
    _qkv_same_embed_dim = False
    in_proj_weight: torch.nn.Parameter | None
    in_proj_bias: torch.nn.Parameter | None
    q_proj_weight: torch.nn.Parameter
    k_proj_weight: torch.nn.Parameter
    v_proj_weight: torch.nn.Parameter
    bias_k: torch.nn.Parameter | None
    bias_v: torch.nn.Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        precision: str | None = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ValueError(
                f"embed_dim ({embed_dim}) must be a positive multiple of num_heads ({num_heads})"
            )
        check_precision(precision)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self.precision = precision
        packed = self.kdim == self.vdim == embed_dim
        for name, wanted, shape in [
            ("in_proj_weight", packed, (3 * embed_dim, embed_dim)),
            ("q_proj_weight", not packed, (embed_dim, embed_dim)),
            ("k_proj_weight", not packed, (embed_dim, self.kdim)),
            ("v_proj_weight", not packed, (embed_dim, self.vdim)),
            ("in_proj_bias", bias, (3 * embed_dim,)),
            ("bias_k", add_bias_kv, (1, 1, embed_dim)),
            ("bias_v", add_bias_kv, (1, 1, embed_dim)),
        ]:
            empty = torch.empty(shape, device=device, dtype=layer_dtype(dtype))
            self.register_parameter(name, torch.nn.Parameter(empty) if wanted else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype, precision=precision)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw what torch's layer draws. `out_proj` has its own method for its weight."""
        for name, parameter in self.named_parameters():
            if name.endswith("_proj_weight"):
                torch.nn.init.xavier_uniform_(parameter)
            elif name in ("bias_k", "bias_v"):
                torch.nn.init.xavier_normal_(parameter)
            elif name in ("in_proj_bias", "out_proj.bias"):
                torch.nn.init.zeros_(parameter)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        packed, bias = tensors_of(self, "in_proj_weight", "in_proj_bias")
        precision = self.precision
        if packed is not None and query is key and key is value:
            return list(linear(query, packed, bias, precision=precision).chunk(3, -1))
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = separate if packed is None else packed.chunk(3)
        biases = [None] * 3 if bias is None else bias.chunk(3)
        return [
            linear(x, w, b, precision=precision)
            for x, w, b in zip((query, key, value), weights, biases, strict=True)
        ]

    def _mask(
        self, q: Tensor, keys: int, attn_mask: Tensor | None, padding: Tensor | None
    ) -> Tensor | None:
        """The sum of the two masks, which broadcasts to (N, heads, L, S)."""
        queries, batch = q.shape[:2]
        mask = None
        if attn_mask is not None:
            shapes = [(queries, keys), (batch * self.num_heads, queries, keys)]
            mask = _additive("attn_mask", attn_mask, shapes, q)
            mask = mask if mask.dim() == 2 else mask.unflatten(0, (batch, self.num_heads))
        if padding is not None:
            padding = _additive("key_padding_mask", padding, [(batch, keys)], q)[:, None, None]
            mask = padding if mask is None else mask + padding
        return mask

    @traced_whole
    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output, and the weights if asked. `is_causal` needs no `attn_mask`."""
        batched = query.dim() == 3
        q, k, v = self._project(query, key, value)
        if q.dim() == 2:
            q, k, v = q[:, None], k[:, None], v[:, None]
            key_padding_mask = None if key_padding_mask is None else key_padding_mask[None]
        elif batched and self.batch_first:
            q, k, v = q.movedim(0, -2), k.movedim(0, -2), v.movedim(0, -2)
        if q.dim() != 3 or k.dim() != 3 or k.shape != v.shape or q.shape[1] != k.shape[1]:
            raise RuntimeError(
                f"query, key and value have shapes {list(query.shape)}, {list(key.shape)} and "
                f"{list(value.shape)}, but must all have 2 dimensions or all 3, with one batch "
                "size and as many keys as values"
            )
        extra = [] if self.bias_k is None or self.bias_v is None else [(self.bias_k, self.bias_v)]
        zeros = [(k.new_zeros(1, 1, self.embed_dim),) * 2] if self.add_zero_attn else []
        fused_causal = is_causal and key_padding_mask is None
        fused_causal = fused_causal and not (need_weights or extra or zeros)
        if is_causal and attn_mask is None and not fused_causal:
            attn_mask = q.new_ones(q.shape[0], k.shape[0], dtype=torch.bool).triu(1)
        mask = None if fused_causal else self._mask(q, k.shape[0], attn_mask, key_padding_mask)
        for more in (*extra, *zeros):
            k, v = (
                torch.cat([old, new.expand(1, q.shape[1], -1)])
                for old, new in zip((k, v), more, strict=True)
            )
            mask = None if mask is None else F.pad(mask, (0, 1))

        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            joined, weights = attend_with_weights(q, k, v, self.num_heads, mask, dropout)
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            q, k, v = (z.unflatten(-1, (self.num_heads, -1)).movedim(0, 2) for z in (q, k, v))
            heads = scaled_dot_product_attention(q, k, v, mask, dropout, fused_causal)
            joined = heads.movedim(2, 0)
        if not batched:
            return self.out_proj(joined.flatten(1)), None if weights is None else weights[0]
        joined = joined.transpose(0, 1) if self.batch_first else joined
        return self.out_proj(joined.flatten(2)), weights

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}, batch_first={self.batch_first}"
