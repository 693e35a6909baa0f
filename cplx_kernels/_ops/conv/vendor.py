"""One real convolution of the device's own library, such as cuDNN, or either of its gradients."""

from typing import NamedTuple

import torch
from torch import Tensor

_backward = torch.ops.aten.convolution_backward


class Contraction(NamedTuple):
    """All of a call but its operands, in torch's terms."""

    #: "wide", "weight" or "narrow", and the spatial axes of that tensor.
    result: str
    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    #: What the wide image has beyond the last window.
    excess: tuple[int, ...]
    groups: int
    #: Whether torch's depthwise kernels are to take it.
    depthwise: bool
    #: Whether cuDNN may use TF32. Only None, which follows torch's setting, carries over to
    #: gradients and traced graphs. The weight's gradient always follows that setting.
    tf32: bool | None


def real_sums(a: Tensor, b: Tensor, call: Contraction) -> Tensor:
    groups, window = call.groups, (call.stride, call.padding, call.dilation)
    forward = *window, False, (0,) * len(call.size), groups
    if call.result == "weight":
        weight = a.new_empty((b.shape[1], a.shape[1] // groups, *call.size))
        return _backward(b, a, weight, None, *forward, (False, True, False))[1]
    if call.result == "wide" and call.depthwise and call.tf32 is not None:
        # Torch gives those kernels a gradient, but never a transposed convolution.
        wide = a.new_empty((a.shape[0], groups, *call.size))
        return _backward(a, wide, b, None, *forward, (True, False, False))[0]
    options = forward if call.result == "narrow" else (*window, True, call.excess, groups)
    if call.tf32 is None:
        return torch.convolution(a, b, None, *options)
    cudnn = torch.backends.cudnn
    repeatable = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
    settings = cudnn.benchmark, repeatable, cudnn.enabled, call.tf32
    return torch._convolution(a, b, None, *options, *settings)


def may_round(tensor: Tensor) -> bool:
    """Whether cuDNN, left to torch's setting, might compute on this tensor in TF32."""
    if not tensor.is_cuda or tensor.dtype not in (torch.float32, torch.complex64):
        return False
    # A traced graph outlives the setting.
    setting = torch.compiler.is_compiling() or torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
    return setting and torch.cuda.get_device_capability(tensor.device)[0] >= 8
