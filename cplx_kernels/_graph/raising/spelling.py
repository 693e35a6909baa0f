"""Turns the calls in Dynamo's graph that the passes care about into ATen ops.

`a - b`, `a.sub(b)` and `torch.subtract(a, b)` are one op. Each call is run on fake tensors to see
which. All other nodes stay as they are, and with them grad modes, hooks and custom gradients.
"""

import operator
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import Graph, Node, map_arg

from cplx_kernels._graph.nodes import same_sizes, tensors_in
from cplx_kernels._graph.recording import Recorder, Unrecordable

VALUE = "example_value"
_PRODUCTS = """
    linear matmul mm bmm addmm einsum conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d fft_fft fft_fft2 fft_fftn fft_rfft fft_rfft2 fft_rfftn fft_ifft fft_ifft2
    fft_ifftn fft_irfft fft_irfft2 fft_irfftn
"""
_OTHERS = """
    add sub subtract neg negative mul iadd isub add_ sub_ getitem setitem copy_ zero_ getattr real
    imag conj complex view_as_real view_as_complex stack cat concat chunk split unbind narrow select
    permute transpose t movedim reshape view flatten unflatten unsqueeze squeeze contiguous clone
    to type float zeros zeros_like new_zeros pad roll fft_fftshift fft_ifftshift relu relu_
    leaky_relu leaky_relu_ gelu tanh sigmoid softshrink sin abs sgn exp angle square pow
    numpy_T mT mH matrix_H
"""
_NAMES = {*_PRODUCTS.split(), *_OTHERS.split()}
_ATTRIBUTES = ("real", "imag", "T", "mT", "H", "mH")
#: After one of these, a node's fake tensor may no longer have the shape that the node gave.
_RESHAPING = {"resize_", "resize_as_", "set_", "squeeze_", "unsqueeze_", "t_", "transpose_"}
_RESHAPING |= {"swapaxes_", "swapdims_", "as_strided_", "detach_", "requires_grad_"}


def name_of(node: Node) -> str | None:
    """The name of the method or function that a node calls, if that is torch's or Python's."""
    target: Any = node.target
    if node.op == "call_method":
        return target
    if node.op != "call_function":
        return None
    if isinstance(target, torch._ops.OperatorBase | torch._ops.OpOverloadPacket):
        namespace, _, name = str(target).partition(".")
        return name.partition(".")[0] if namespace == "aten" else None
    home = (getattr(target, "__module__", None) or "").partition(".")[0]
    return target.__name__ if home in ("torch", "_operator", "builtins", "math") else None


def is_worth_reading(graph: Graph) -> bool:
    names = {name_of(node) for node in graph.nodes}
    return not names.isdisjoint(_PRODUCTS.split()) and names.isdisjoint(_RESHAPING)


def _is_plain(tensor: Tensor) -> bool:
    return type(tensor) is FakeTensor and tensor.layout == torch.strided and not tensor.is_nested


def _can_respell(node: Node) -> bool:
    name = name_of(node)
    given = [each.meta.get(VALUE) for each in node.all_input_nodes]
    if name not in _NAMES or "out" in node.kwargs or node.kwargs.get("requires_grad"):
        return False
    if name == "getattr" and node.args[1] not in _ATTRIBUTES:
        return False
    if name in ("getitem", "setitem"):
        indices: list[Node] = []
        map_arg(node.args[1], indices.append)
        if not isinstance(given[0], Tensor) or tensors_in([i.meta.get(VALUE) for i in indices]):
            return False
    results = tensors_in(node.meta.get(VALUE))
    return bool(results or name == "setitem") and all(map(_is_plain, tensors_in(given) + results))


def _run(node: Node, recorder: Recorder) -> Any:
    args: Any = map_arg(node.args, recorder.value)
    kwargs = map_arg(node.kwargs, recorder.value)
    if isinstance(node.target, str):
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)


def _agree(found: Any, expected: Any) -> bool:
    """They differ under autocast."""
    pairs = zip(tensors_in(found), tensors_in(expected), strict=True)
    return all(a.dtype == b.dtype and same_sizes(a.shape, b.shape) for a, b in pairs)


def respell(graph: Graph) -> set[Node]:
    """Returns the new nodes."""
    recorder, made, replaced = Recorder(graph, VALUE, composites=True), set(), {}
    for node in filter(_can_respell, list(graph.nodes)):
        try:
            # In inference mode, torch shows us ops such as `linear` before it takes them apart.
            with torch.inference_mode(), torch._C._DisableAutocast(), recorder.before(node):
                result = _run(node, recorder)
        except (Unrecordable, RuntimeError):  # As for operands that only autocast makes alike.
            continue
        if recorder.made and recorder.made[-1].target is torch.ops.aten.detach.default:
            graph.erase_node(recorder.made.pop())  # Torch's factories end in one under a mode.
        calls = [each for each in recorder.made if each.target is not operator.getitem]
        if not calls or (result is not None and not _agree(result, node.meta[VALUE])):
            recorder.take_back()
            continue
        made.update(recorder.made)
        replaced[node] = calls[-1]
    for node, new in replaced.items():
        if node.meta.get(VALUE) is not None:
            new.meta[VALUE] = node.meta[VALUE]  # It shares its storage with the right others.
        for item in list(new.users):
            if item.target is operator.getitem and not item.users:
                made.discard(item)
                graph.erase_node(item)
        node.replace_all_uses_with(new)
        graph.erase_node(node)
    return made
