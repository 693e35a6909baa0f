"""Torch's fused Adam and AdamW reject complex parameters. These accept them.

Adam treats the two parts of a complex number as two real numbers, so the fused step on real views
gives torch's results. The state stays complex, and so checkpoints pass in both directions.
"""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor

__all__ = ["Adam", "AdamW"]

# Without the wrapper that runs the step hooks: ours has run them already.
_torch_step = inspect.unwrap(torch.optim.Adam.step)

_FUSED_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_PLAIN_TYPES = (torch.nn.Parameter, Tensor)


class _Views(NamedTuple):
    """One parameter's operands for the fused step. Making them anew costs more than the step."""

    made_from: tuple[Any, ...]
    launch: tuple[torch.device, torch.dtype]  # parameters that agree in this share a launch
    tensors: tuple[Tensor, ...]  # step count, parameter, then the moments


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _local(tensor: Tensor) -> Tensor:
    """This rank's shard of a DTensor, and any other tensor as it is.

    Torch's own step takes real views of whole DTensors. Where the shards are uneven those views are
    copies, and the parameter silently never changes.
    """
    return getattr(tensor, "_local_tensor", tensor)


def _laid_out_like(tensor: Any, param: Any) -> Tensor:
    """The fused kernel walks raw memory, so every operand needs the parameter's strides."""
    if type(param) not in _PLAIN_TYPES and tensor.placements != param.placements:
        tensor = tensor.redistribute(placements=param.placements)
    local = _local(tensor)
    if local.stride() == _local(param).stride() and not (local.is_conj() or local.is_neg()):
        return tensor
    return torch.empty_like(param).copy_(tensor)


def _check_allocated(tensor: Tensor, what: str) -> None:
    """For a dense tensor. The fused kernel would read past a storage that was shrunk or freed."""
    needed = (tensor.storage_offset() + tensor.numel()) * tensor.itemsize
    if (found := tensor.untyped_storage().nbytes()) < needed and tensor.numel():
        raise RuntimeError(
            f"{what} of shape {tuple(tensor.shape)} needs {needed} bytes, but its storage has "
            f"{found}: it was freed or resized"
        )


def _memory(param: Tensor, state: dict[str, Tensor], names: tuple[str, ...]) -> tuple[Any, ...]:
    """Tells stale views: they keep their storage alive, so no other tensor gets its address."""
    local = _local(param)
    addresses = [_local(state[name]).data_ptr() for name in names]
    return (local.data_ptr(), local.shape, local.stride(), addresses)


def _make_views(param: Tensor, state: dict[str, Tensor], names: tuple[str, ...]) -> _Views | None:
    """Creates or adapts the state. None if the fused kernel cannot update this parameter."""
    local = _local(param)
    if (
        param.dtype not in _FUSED_DTYPES
        or param.device.type not in ("cpu", "cuda")
        or local.is_conj()
        or local.is_neg()
        or local.stride() != torch.empty_like(local, device="meta").stride()
    ):
        return None
    moments = names[1:]
    if not state:
        state["step"] = torch.zeros((), dtype=torch.float32, device=param.device)
        state.update({name: torch.zeros_like(param) for name in moments})
    for name in moments:
        found = state[name]
        if (found.shape, found.dtype, found.device) != (param.shape, param.dtype, param.device):
            raise RuntimeError(
                f"the optimizer's {name} is {found.dtype} {tuple(found.shape)} on {found.device}, "
                f"but its parameter is {param.dtype} {tuple(param.shape)} on {param.device}: "
                "make the optimizer anew after casting, moving or resizing a model"
            )
        state[name] = _laid_out_like(found, param)
    state["step"] = state["step"].to(param.device, torch.float32)
    for name, tensor in {"a parameter": param, **{f"its {n}": state[n] for n in names}}.items():
        _check_allocated(_local(tensor), name)
    step, *rest = (_local(state[name]).detach() for name in names)
    tensors = (step, _real(local.detach()), *map(_real, rest))
    return _Views(_memory(param, state, names), (param.device, tensors[1].dtype), tensors)


def _fused_step(group: dict[str, Any], rows: list[tuple[Tensor, ...]]) -> None:
    grads, steps, params, exp_avgs, exp_avg_sqs, *maxima = zip(*rows, strict=True)
    lr = group["lr"]
    if isinstance(lr, Tensor):
        lr = lr.item() if lr.is_cpu else lr.to(params[0].device)
    torch._foreach_add_(steps, 1)
    (torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_)(
        params,
        grads,
        exp_avgs,
        exp_avg_sqs,
        maxima[0] if maxima else (),
        steps,
        lr=lr,
        beta1=group["betas"][0],
        beta2=group["betas"][1],
        weight_decay=group["weight_decay"],
        eps=group["eps"],
        amsgrad=group["amsgrad"],
        maximize=group["maximize"],
    )
    # The fused kernel does not, and autograd would miss a step taken between forward and backward.
    torch.autograd.graph.increment_version(params)


class Adam(torch.optim.Adam):
    """`torch.optim.Adam` with a fused step that accepts complex parameters.

    Torch's own fused step rejects them. The results and the `state_dict` are torch's: the real and
    the imaginary part each move by -lr m / (sqrt(v) + eps), where m and v are the bias-corrected
    running means of that part's gradient and of its square.

    You get torch's own step with `fused=False`, `foreach`, `differentiable=True` or tensor betas.
    You also get it, even with `fused=True`, if a parameter is a strided slice, is listed twice, or
    is on neither the CPU nor CUDA.

    The optimizer keeps views of its parameters and state between steps. If you move them to another
    device, their old memory is freed only at the next step, or with the optimizer.

    Args:
        params, lr, betas, eps, weight_decay, amsgrad, maximize, capturable: as in torch.
        decoupled_weight_decay: True gives the step of `AdamW`.
        fused, foreach, differentiable: leave them out to get the fused step.

    Examples:
        >>> layer = ck.nn.Linear(4, 2)
        >>> optimizer = ck.optim.Adam(layer.parameters(), lr=1e-3)
        >>> layer(torch.randn(3, 4)).abs().mean().backward()
        >>> optimizer.step()
    """

    def _plan(self) -> list[tuple[dict[str, Any], list[tuple[Tensor, ...]]]] | None:
        """The launches of one step, or None if torch has to take it."""
        # Only this step's views are kept, so a parameter that has left the optimizer is freed.
        earlier: dict[int, _Views] = getattr(self, "_views", {})
        self._views: dict[int, _Views] = {}
        plan = []
        for group in self.param_groups:
            if (
                group["fused"] is False
                or (group["foreach"] is not None and not group["fused"])
                or group["differentiable"]
                or isinstance(group["betas"][0], Tensor)
            ):
                return None
            names: tuple[str, ...] = ("step", "exp_avg", "exp_avg_sq")
            if group["amsgrad"]:
                names += ("max_exp_avg_sq",)
            launches: dict[Any, list[tuple[Tensor, ...]]] = {}
            for param in group["params"]:
                grad = param.grad
                if grad is None:
                    continue
                if (
                    type(_local(param)) not in _PLAIN_TYPES
                    or grad.layout != torch.strided
                    or (grad.dtype, grad.device) != (param.dtype, param.device)
                    or grad.shape != param.shape
                    or id(param) in self._views
                ):
                    return None
                state = self.state[param]
                views = earlier.get(id(param))
                if not (views and state and views.made_from == _memory(param, state, names)):
                    views = _make_views(param, state, names)
                    if views is None:
                        return None
                self._views[id(param)] = views
                grad = _local(_laid_out_like(grad, param))
                _check_allocated(grad, "a gradient")
                launches.setdefault(views.launch, []).append((_real(grad), *views.tensors))
            plan += [(group, rows) for rows in launches.values()]
        return plan

    def _unfused_step(self) -> None:
        with ExitStack() as stack:
            for group in self.param_groups:
                if group["fused"]:
                    stack.callback(group.update, fused=group["fused"])
                    group["fused"] = None
            _torch_step(self)

    @torch._disable_dynamo
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes one step, and returns what `closure` returned."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.set_grad_enabled(self.defaults["differentiable"]):
            # A gradient scaler leaves `found_inf` here when it expects the step to unscale.
            if hasattr(self, "found_inf"):
                _torch_step(self)
            elif (plan := self._plan()) is None:
                self._unfused_step()
            else:
                for group, rows in plan:
                    _fused_step(group, rows)
        return loss


class AdamW(Adam, torch.optim.AdamW):
    """`torch.optim.AdamW` with a fused step that accepts complex parameters.

    It multiplies each parameter by 1 - lr weight_decay, and then takes the step of `ck.optim.Adam`.
    All that is said there holds here too.

    Args:
        params, lr, betas, eps, weight_decay, amsgrad, maximize, capturable: as in torch.
        fused, foreach, differentiable: leave them out to get the fused step.

    Examples:
        >>> layer = ck.nn.Linear(4, 2)
        >>> optimizer = ck.optim.AdamW(layer.parameters(), weight_decay=0.1)
        >>> layer(torch.randn(3, 4)).abs().mean().backward()
        >>> optimizer.step()
    """
