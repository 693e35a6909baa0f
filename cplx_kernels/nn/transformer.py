"""A transformer's encoder layer."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels.nn.attention import MultiheadAttention
from cplx_kernels.nn.dropout import Dropout
from cplx_kernels.nn.linear import Linear
from cplx_kernels.nn.normalization import LayerNorm

#: Torch's functions that raise on complex tensors, and what applies them to each part.
_SPLIT: dict[Any, str] = {F.relu: "relu", torch.relu: "relu", F.gelu: "gelu", F.silu: "silu"}


class TransformerEncoderLayer(torch.nn.Module):
    """Complex self-attention and a complex feed-forward block, each with a residual and a norm.

    It has the parts and the `state_dict` keys of `torch.nn.TransformerEncoderLayer`, takes the same
    masks, and can be stacked by `torch.nn.TransformerEncoder`. Pass that
    `enable_nested_tensor=False`, or it warns that its fast path does not apply.
    The norms are `ck.nn.LayerNorm`, so their weights are 2x2 matrices.

    Args:
        d_model, nhead, dim_feedforward, dropout, layer_norm_eps: as in torch.
        activation: as for `ck.linear`, and fused into `linear1`; or any function of a tensor.
        batch_first, norm_first, bias: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.
        precision: of the products; see `ck.linear`.

    Shape:
        (S, [N,] d_model), or (N, S, d_model) with `batch_first`. The output has the same.

    Examples:
        >>> layer = ck.nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
        >>> encoder = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        >>> encoder(torch.randn(2, 10, 16, dtype=torch.complex64)).shape
        torch.Size([2, 10, 16])
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: ActivationLike | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        precision: str | None = None,
    ) -> None:
        super().__init__()
        shared: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        products: dict[str, Any] = shared | {"precision": precision}
        fused: Any = _SPLIT.get(activation, activation)
        is_function = callable(fused) and not isinstance(fused, torch.nn.Module)
        self.function = fused if is_function else None
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, batch_first=batch_first, **products
        )
        self.linear1 = Linear(
            d_model, dim_feedforward, activation=None if is_function else fused, **products
        )
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **products)
        self.norm_first = norm_first
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, **shared) for _ in range(2))
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)

    def _feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.linear1(x) if self.function is None else self.function(self.linear1(x))
        return self.dropout2(self.linear2(self.dropout(hidden)))

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            masks = {"attn_mask": src_mask, "key_padding_mask": src_key_padding_mask}
            y, _ = self.self_attn(x, x, x, need_weights=False, is_causal=is_causal, **masks)
            return self.dropout1(y)

        if self.norm_first:
            x = src + attend(self.norm1(src))
            return x + self._feed_forward(self.norm2(x))
        x = self.norm1(src + attend(src))
        return self.norm2(x + self._feed_forward(x))
