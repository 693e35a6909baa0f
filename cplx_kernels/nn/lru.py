"""The linear recurrent unit."""

import math

import torch
from torch import Tensor
from torch.nn import Parameter

from cplx_kernels._ops.product.functions import linear
from cplx_kernels._ops.recurrence.checks import checked
from cplx_kernels._ops.recurrence.functions import linear_recurrence
from cplx_kernels._runtime.checks import check_precision, check_shapes, check_tensors, layer_dtype
from cplx_kernels._runtime.tracing import traced_whole


class LRU(torch.nn.Module):
    """The linear recurrent unit of Orvieto and others (arXiv 2303.06349).

        h[t] = a h[t - 1] + exp(gamma_log) B u[t],   a = exp(-exp(nu_log) + i exp(theta_log))
        y[t] = C h[t] + D u[t]

    |a| is below 1 whatever the parameters are, so the recurrence is stable. A real input gives the
    real part of y, as in the paper, and a complex input gives all of it. The layer returns its last
    state too. Pass that with the next chunk, and the chunks give what the whole sequence gives.

    Args:
        in_features: the size of u.
        state_size: the size of h.
        out_features: the size of y. None means `in_features`, with a diagonal D.
        r_min, r_max, max_phase: a starts uniformly in the ring between these radii, with a phase
            from 0 to `max_phase`. A ring close to 1 has a long memory.
        device, dtype: of the parameters. `dtype=None` means complex64.
        precision: of the products; see `ck.linear`.

    Attributes:
        nu_log, theta_log, gamma_log: real, (state_size,). exp(gamma_log) starts at
            sqrt(1 - |a|^2), so that white noise gives every state the same power.
        B, C: complex, (state_size, in_features) and (out_features, state_size).
        D: real, (out_features, in_features), or (in_features,) if it is diagonal.

    Shape:
        (..., L, in_features), and optionally a state of (..., state_size), give
        (..., L, out_features) and the last state.

    Examples:
        >>> layer, u = ck.nn.LRU(3, 16), torch.randn(2, 10, 3)
        >>> _, state = layer(u[:, :6])
        >>> torch.allclose(layer(u[:, 6:], state)[0], layer(u)[0][:, 6:], atol=1e-5)
        True
    """

    def __init__(
        self,
        in_features: int,
        state_size: int,
        out_features: int | None = None,
        r_min: float = 0.0,
        r_max: float = 1.0,
        max_phase: float = 2 * math.pi,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        precision: str | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.state_size = in_features, state_size
        self.out_features = in_features if out_features is None else out_features
        for name in ("in_features", "state_size", "out_features"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, but got {getattr(self, name)}")
        if not 0 <= r_min <= r_max <= 1:
            raise ValueError(
                f"r_min is {r_min} and r_max is {r_max}, but need 0 <= r_min <= r_max <= 1"
            )
        if not 0 <= max_phase < math.inf:
            raise ValueError(f"max_phase must be finite and not negative, but got {max_phase}")
        check_precision(precision)
        self.r_min, self.r_max, self.max_phase, self.precision = r_min, r_max, max_phase, precision
        dtype = layer_dtype(dtype)

        def new(kind: torch.dtype, *shape: int) -> Parameter:
            return Parameter(torch.empty(shape, device=device, dtype=kind))

        self.nu_log, self.theta_log, self.gamma_log = (
            new(dtype.to_real(), state_size) for _ in range(3)
        )
        self.B = new(dtype, state_size, in_features)
        self.C = new(dtype, self.out_features, state_size)
        self.D = new(
            dtype.to_real(), *([] if out_features is None else [out_features]), in_features
        )
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the paper's initial values."""
        tiny = torch.finfo(self.nu_log.dtype).eps
        squares = torch.empty_like(self.nu_log).uniform_(self.r_min**2, self.r_max**2)
        squares.clamp_(tiny, 1 - tiny)
        self.nu_log.copy_((-0.5 * squares.log()).log())
        self.gamma_log.copy_(0.5 * (-squares).log1p())
        self.theta_log.uniform_(0, self.max_phase).clamp_(min=tiny).log_()
        self.B.normal_(0, self.in_features**-0.5)
        self.C.normal_(0, (2 / self.state_size) ** 0.5)
        self.D.normal_(0, 1 if self.D.dim() == 1 else self.in_features**-0.5)

    @traced_whole
    def forward(self, input: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        check_tensors(input=input)
        fit = input.dim() >= 2 and input.shape[-1] == self.in_features and input.shape[-2] > 0
        check_shapes(
            fit, f"must be (..., L, {self.in_features}), with at least one step", input=input
        )
        input = checked("input", input, self.B, input.shape, keep_real=True)
        if state is not None:
            state = checked("state", state, self.B, (*input.shape[:-2], self.state_size))
        a = torch.complex(-self.nu_log.exp(), self.theta_log.exp()).exp()
        driven = linear(input, self.B * self.gamma_log.exp()[:, None], precision=self.precision)
        h = linear_recurrence(a, driven, state)
        y = linear(
            h, self.C, None, None if input.is_complex() else "real", precision=self.precision
        )
        if self.D.dim() == 1:
            skipped = input * self.D
        else:
            skipped = (
                linear(input, self.D, precision=self.precision)
                if input.is_complex()
                else input @ self.D.mT
            )
        return y + skipped, h[..., -1, :].clone()  # A view would keep all of h alive.

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.state_size}, {self.out_features}"
