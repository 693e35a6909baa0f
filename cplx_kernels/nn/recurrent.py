"""RNN, GRU and LSTM, and their cells. Torch's base classes hold the arguments and the weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from cplx_kernels._ops.recurrence import gated
from cplx_kernels._ops.recurrence.checks import checked
from cplx_kernels._runtime.checks import check_tensors, layer_dtype
from cplx_kernels._runtime.tracing import is_exporting, traced_whole
from cplx_kernels._runtime.transformable import is_transformed
from cplx_kernels.nn._base import tensors_of

#: A sequence of at most this many steps costs less than building the fused kernel's weights.
_FEW_STEPS = 4


def _mode_of(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is {nonlinearity!r}, but must be 'tanh' or 'relu'")
    return f"RNN_{nonlinearity.upper()}"


def _input(input: Tensor, weight: Tensor, rank: int) -> Tensor:
    check_tensors(input=input)
    if input.dim() not in (rank, rank - 1):
        raise ValueError(
            f"input has shape {list(input.shape)}, but must have {rank} dimensions, or "
            f"{rank - 1} without a batch"
        )
    return checked("input", input, weight, (*input.shape[:-1], weight.shape[1]))


def _states(hx: Any, weight: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    """One state, or an LSTM's two."""
    if hx is None:
        return [weight.new_zeros(shape) for shape in shapes]
    if len(shapes) == 1:
        return [checked("hx", hx, weight, shapes[0])]
    if not isinstance(hx, tuple | list) or len(hx) != 2:
        raise TypeError(f"hx must be a pair (h, c) of tensors, but got {type(hx).__name__}")
    return [checked(f"hx[{i}]", hx[i], weight, shapes[i]) for i in range(2)]


def _as_returned(states: Sequence[Tensor]) -> Any:
    return states[0] if len(states) == 1 else tuple(states)


class _Layer(torch.nn.RNNBase):
    def _weights(self) -> list[list[gated.Weights]]:
        def of(suffix: str) -> gated.Weights:
            found: list[Any] = [getattr(self, key + suffix, None) for key in gated.Weights._fields]
            return gated.Weights(*found)

        ways = ["", "_reverse"] if self.bidirectional else [""]
        return [[of(f"_l{depth}{way}") for way in ways] for depth in range(self.num_layers)]

    @traced_whole
    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        layers, packed = self._weights(), input if isinstance(input, PackedSequence) else None
        weight, batch = layers[0][0].weight_ih, []
        if isinstance(input, PackedSequence):
            x, batch = _input(input.data, weight, 3), [int(input.batch_sizes[0])]
        else:
            x = _input(input, weight, 3)
            if x.dim() == 3:
                x = x.transpose(0, 1) if self.batch_first else x
                batch = [x.shape[1]]
            else:
                x = x[:, None]
            if x.shape[0] == 0:
                raise ValueError(
                    f"input has shape {list(input.shape)}, but needs at least one step"
                )
        sizes = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        states = _states(hx, weight, [(len(layers) * len(layers[0]), *batch, n) for n in sizes])
        states = [state if batch else state[:, None] for state in states]
        dropout = self.dropout if self.training else 0.0
        if packed is not None:
            states = [self.permute_hidden(state, packed.sorted_indices) for state in states]
            y, states = gated.fused(
                self.mode, x, states, layers, dropout, self.training, packed.batch_sizes
            )
            states = [self.permute_hidden(state, packed.unsorted_indices) for state in states]
            return packed._replace(data=y), _as_returned(states)
        # Torch's fused kernels take no part in torch.func.
        if is_transformed() or (not is_exporting() and len(x) <= _FEW_STEPS):
            y, states = gated.by_steps(self.mode, x, states, layers, dropout)
        else:
            y, states = gated.fused(self.mode, x, states, layers, dropout, self.training, None)
        if not batch:
            return y[:, 0], _as_returned([state[:, 0] for state in states])
        return y.transpose(0, 1) if self.batch_first else y, _as_returned(states)


class _Cell(torch.nn.RNNCellBase):
    mode: str

    @traced_whole
    def forward(self, input: Tensor, hx: Any = None) -> Any:
        inputs, hidden, *biases = tensors_of(self, "weight_ih", "weight_hh", "bias_ih", "bias_hh")
        weights = gated.Weights(inputs, hidden, biases[0], biases[1], None)
        x = _input(input, weights.weight_ih, 2)
        shapes = [(*x.shape[:-1], self.hidden_size)] * (2 if self.mode == "LSTM" else 1)
        return _as_returned(
            gated.step(self.mode, x, _states(hx, weights.weight_ih, shapes), weights)
        )


class RNN(_Layer):
    """`torch.nn.RNN` for complex sequences.

    The matrix products are complex. Every gate, `tanh` and elementwise product acts on the real and
    the imaginary part alone. The `state_dict` has torch's keys and shapes.

    Args:
        input_size, hidden_size, num_layers, bias, batch_first, bidirectional: as in torch.
        dropout: between the layers, on each part alone.
        nonlinearity: "tanh" or "relu".
        device, dtype: of the parameters. `dtype=None` means complex64.

    Shape:
        (L, [N,] input_size), complex or real, or a `PackedSequence`; and optionally h.
        It returns the outputs and the last state, shaped as in torch.

    Examples:
        >>> x = torch.randn(10, 2, 4, dtype=torch.complex64)
        >>> y, h = ck.nn.RNN(4, 8, bidirectional=True)(x)
        >>> y.shape, h.shape
        (torch.Size([10, 2, 16]), torch.Size([2, 2, 8]))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, 0
        super().__init__(
            _mode_of(nonlinearity), input_size, hidden_size, *options, device, layer_dtype(dtype)
        )
        self.nonlinearity = nonlinearity


class GRU(_Layer):
    """`torch.nn.GRU` for complex sequences.

    The matrix products are complex. Every gate, `tanh` and elementwise product acts on the real and
    the imaginary part alone. The `state_dict` has torch's keys and shapes.

    Args:
        input_size, hidden_size, num_layers, bias, batch_first, bidirectional: as in torch.
        dropout: between the layers, on each part alone.
        device, dtype: of the parameters. `dtype=None` means complex64.

    Shape:
        (L, [N,] input_size), complex or real, or a `PackedSequence`; and optionally h.
        It returns the outputs and the last state, shaped as in torch.

    Examples:
        >>> x = torch.randn(10, 2, 4, dtype=torch.complex64)
        >>> y, h = ck.nn.GRU(4, 8, bidirectional=True)(x)
        >>> y.shape, h.shape
        (torch.Size([10, 2, 16]), torch.Size([2, 2, 8]))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, 0
        super().__init__("GRU", input_size, hidden_size, *options, device, layer_dtype(dtype))


class LSTM(_Layer):
    """`torch.nn.LSTM` for complex sequences.

    The matrix products are complex. Every gate, `tanh` and elementwise product acts on the real and
    the imaginary part alone. The `state_dict` has torch's keys and shapes.

    Args:
        input_size, hidden_size, num_layers, bias, batch_first, bidirectional: as in torch.
        dropout: between the layers, on each part alone.
        proj_size: if positive, h is projected to this size by one more complex product.
        device, dtype: of the parameters. `dtype=None` means complex64.

    Shape:
        (L, [N,] input_size), complex or real, or a `PackedSequence`; and optionally (h, c).
        It returns the outputs and the last state, shaped as in torch.

    Examples:
        >>> x = torch.randn(10, 2, 4, dtype=torch.complex64)
        >>> y, (h, c) = ck.nn.LSTM(4, 8, bidirectional=True)(x)
        >>> y.shape, h.shape
        (torch.Size([10, 2, 16]), torch.Size([2, 2, 8]))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, proj_size
        super().__init__("LSTM", input_size, hidden_size, *options, device, layer_dtype(dtype))


class RNNCell(_Cell):
    """One step of `ck.nn.RNN`, with the arguments of `torch.nn.RNNCell`.

    The matrix products are complex. Every gate, `tanh` and elementwise product acts on the real and
    the imaginary part alone. The `state_dict` has torch's keys and shapes.

    Args:
        input_size, hidden_size, bias: as in torch.
        nonlinearity: "tanh" or "relu".
        device, dtype: of the parameters. `dtype=None` means complex64.

    Shape:
        ([N,] input_size), complex or real, and optionally h of ([N,] hidden_size).
        It returns the next state.

    Examples:
        >>> h = ck.nn.RNNCell(4, 8)(torch.randn(2, 4, dtype=torch.complex64))
        >>> h.shape
        torch.Size([2, 8])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, layer_dtype(dtype))
        self.mode = _mode_of(nonlinearity)
        self.nonlinearity = nonlinearity


class GRUCell(_Cell):
    """One step of `ck.nn.GRU`, with the arguments of `torch.nn.GRUCell`.

    The matrix products are complex. Every gate, `tanh` and elementwise product acts on the real and
    the imaginary part alone. The `state_dict` has torch's keys and shapes.

    Args:
        input_size, hidden_size, bias: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.

    Shape:
        ([N,] input_size), complex or real, and optionally h of ([N,] hidden_size).
        It returns the next state.

    Examples:
        >>> h = ck.nn.GRUCell(4, 8)(torch.randn(2, 4, dtype=torch.complex64))
        >>> h.shape
        torch.Size([2, 8])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, layer_dtype(dtype))
        self.mode = "GRU"


class LSTMCell(_Cell):
    """One step of `ck.nn.LSTM`, with the arguments of `torch.nn.LSTMCell`.

    The matrix products are complex. Every gate, `tanh` and elementwise product acts on the real and
    the imaginary part alone. The `state_dict` has torch's keys and shapes.

    Args:
        input_size, hidden_size, bias: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.

    Shape:
        ([N,] input_size), complex or real, and optionally (h, c) of ([N,] hidden_size).
        It returns the next state.

    Examples:
        >>> h, c = ck.nn.LSTMCell(4, 8)(torch.randn(2, 4, dtype=torch.complex64))
        >>> h.shape
        torch.Size([2, 8])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, layer_dtype(dtype))
        self.mode = "LSTM"
