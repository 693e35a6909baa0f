"""`to_real`: its arguments, and the check of its result."""

import importlib
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import keystr, tree_leaves, tree_leaves_with_path, tree_map_only

from cplx_kernels._adapt.evidence import check_model

if TYPE_CHECKING:
    from torch.export import ExportedProgram

#: How far an element may be off, as a share of the largest one of its output.
_LIMITS = {torch.float64: 1e-8, torch.float32: 1e-3}
#: The same where products may be rounded to TF32 or 16 bits.
_ROUGH = 5e-2


def to_real(
    model: Module, example_inputs: Any, *, dynamic_shapes: Any = None, fft: str = "native"
) -> "ExportedProgram":
    """Export a complex model as a program of torch's own real ops, for ONNX or AOTInductor.

    The program loads and runs without this package. Its complex inputs and outputs have a last
    axis of 2, as from `torch.view_as_real`. It is compared with the model on the example inputs.

    Args:
        model: in evaluation mode, and traceable by `torch.export`. It is not changed.
        example_inputs: the model's positional arguments as a tuple, or its only tensor. They may be
            nested in tuples, lists and dicts, and so may the outputs.
        dynamic_shapes: as for `torch.export.export`, by the axes of the complex tensors. A dynamic
            axis needs an example of size 2 or more.
        fft: "native" keeps each FFT, between two complex views. "matmul" writes it as products,
            and then no complex tensor is left.

    Returns:
        A `torch.export.ExportedProgram`, for inference.

    Raises:
        RuntimeError: if an op has no real form, or the program's results are not the model's.

    Examples:
        >>> model = ck.nn.Linear(4, 3, activation="relu").eval()
        >>> x = torch.randn(2, 4, dtype=torch.complex64)
        >>> ck.to_real(model, (x,)).module()(torch.view_as_real(x)).shape
        torch.Size([2, 3, 2])
    """
    check_model(model)
    if fft not in ("native", "matmul"):
        raise ValueError(f"fft is {fft!r}, but must be 'native' or 'matmul'")
    if not isinstance(example_inputs, Tensor | tuple | list):
        raise TypeError(
            "example_inputs must be a tuple of the model's arguments, or one tensor, but got "
            f"{type(example_inputs).__name__}"
        )
    for name, module in model.named_modules():
        if module.training:
            raise ValueError(
                f"{f'the module {name!r}' if name else 'the model'} is in training mode, but the "
                "program is for inference: call model.eval() first"
            )
    inputs = (example_inputs,) if isinstance(example_inputs, Tensor) else tuple(example_inputs)
    real = importlib.import_module("cplx_kernels._graph.real.program")  # It imports Dynamo.
    with torch.no_grad():
        program = real.export(model, _copied(inputs), dynamic_shapes, fft)
        found = program.module()(*real.as_pairs(_copied(inputs)))
        _compare(found, real.as_pairs(model(*_copied(inputs))), _rounds_early(model))
    return program


def _copied(inputs: Any) -> Any:
    """A model may write to its inputs, and export takes a tensor that is given twice for one."""
    return tree_map_only(
        Tensor, lambda x: x.detach().clone(memory_format=torch.contiguous_format), inputs
    )


def _rounds_early(model: Module) -> bool:
    return any(
        getattr(module, key, None) == "medium"
        for module in model.modules()
        for key in ("precision", "_cplx_precision")
    )


def _compare(found: Any, wanted: Any, rough: bool) -> None:
    for (path, right), ours in zip(tree_leaves_with_path(wanted), tree_leaves(found), strict=True):
        if not isinstance(right, Tensor) or not right.numel():
            continue
        limit = 0.0
        if right.is_floating_point():
            share = _ROUGH if rough or not right.is_cpu else _LIMITS.get(right.dtype, _ROUGH)
            limit = share * float(right.nan_to_num(0, 0, 0).abs().max())
        try:
            torch.testing.assert_close(ours, right, rtol=0, atol=limit, equal_nan=True)
        except AssertionError as error:
            raise RuntimeError(
                f"the real program differs from the model in output{keystr(path)}. The model may "
                "draw random numbers, keep state between calls, or magnify rounding errors.\n"
                f"{error}"
            ) from None
