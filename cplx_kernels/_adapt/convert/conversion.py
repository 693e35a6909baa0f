"""`convert`, and the report of what it would do."""

import copy
import warnings

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._adapt.convert.fused import BorrowedModReLU, FusedAway
from cplx_kernels._adapt.convert.layers import hand_over
from cplx_kernels._adapt.convert.plan import Step, plan
from cplx_kernels._adapt.convert.trial import outputs_of, undoable
from cplx_kernels._adapt.evidence import class_name, has_hooks
from cplx_kernels._adapt.probe import difference
from cplx_kernels._adapt.report import ConversionEntry, Report, report
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime.checks import check_precision
from cplx_kernels.nn.linear import Linear


def conversion_report(model: Module, *, fuse: bool = True) -> Report[ConversionEntry]:
    """Say what `convert` would do to each linear layer, and why it would not do more.

    Args:
        model: it is not changed.
        fuse: as for `convert`.

    Returns:
        A tuple of entries, which prints as one line for each layer. An entry has the layer's `name`
        and `type`, whether it is `swapped`, whether it gets `new_parameters`, and the name of the
        `activation` that is fused into it, or None. `reason` says why it is not swapped, or else
        why the next module is not fused. It is empty if there is nothing more to do.

    Examples:
        >>> layer = torch.nn.Linear(4, 2, dtype=torch.complex64)
        >>> ck.conversion_report(torch.nn.Sequential(layer, torch.nn.Tanh()))
        0 (torch.nn.modules.linear.Linear): swapped, fused with tanh
    """
    entries = (
        ConversionEntry(
            step.name,
            class_name(type(step.old)),
            step.replacement is not None,
            None if step.activation is None else step.activation.name,
            step.replacement is not None and step.replacement.new_parameters,
            step.reason,
        )
        for step in plan(model, fuse)
    )
    return report(entries, "no linear layers")


def _swap(step: Step, precision: str | None) -> Module:
    if step.replacement is not None:
        layer = step.replacement.layer
        hand_over(step.old, layer)
        layer.precision = precision
    elif step.activation is not None:
        # Ours already. A twin takes the activation, since others may still hold the layer.
        layer = copy.copy(step.old)  # type: ignore[assignment]
        layer._modules = dict(layer._modules)
        hand_over(step.old, layer)
    else:
        return step.old
    for slot in step.slots:
        slot.parent._modules[slot.key] = layer
    return layer


def _fuse(step: Step, layer: Module) -> None:
    activation, slot = step.activation, step.slots[0]
    (key, old), (_, reader) = slot.after(1), slot.after(2)
    assert activation is not None
    assert old is not None
    only_read = type(reader) is Linear and not has_hooks(reader)
    holder = FusedAway(old, copies=ACTIVATIONS[activation.name].saves_output and not only_read)
    if isinstance(activation, BorrowedModReLU):
        activation = activation.borrowing_from(holder)
    layer.activation = activation.train(old.training)
    slot.parent._modules[key] = holder


def _carry_out(model: Module, steps: list[Step], precision: str | None) -> Module:
    layers = [_swap(step, precision) for step in steps]
    for step, layer in zip(steps, layers, strict=True):
        if step.activation is not None:
            _fuse(step, layer)
    return layers[0] if steps and steps[0].old is model else model


def _compare(found: list[Tensor], right: list[Tensor]) -> None:
    faults = [f"there are {len(found)} outputs, not {len(right)}"] * (len(found) != len(right))
    for index, (a, b) in enumerate(zip(found, right, strict=False)):
        tf32 = b.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
        if fault := difference(a, b, 2e-2 if tf32 or b.itemsize < 4 else 1e-3):
            faults.append(f"output {index} {fault}")
    if faults:
        raise RuntimeError(
            f"convert changed the model's result on example_inputs, and was undone: {faults[0]}. "
            "Try fuse=False, or ck.accelerate, which leaves every module in place"
        )


def convert(
    model: Module,
    *,
    fuse: bool = True,
    precision: str | None = None,
    example_inputs: object = None,
) -> Module:
    """Swap a model's complex linear layers for `ck.nn.Linear`, in place, and return the model.

    What cannot be swapped safely is left alone, and `conversion_report` says why. If the model is
    itself a linear layer, the result is its replacement.

    Args:
        model: built from the layers of torch, complexPyTorch, complextorch or torchcomplex.
        fuse: also move into each layer the activation that follows it in a `Sequential`, where
            that is known to be one of ours.
        precision: for the swapped layers; see `ck.linear`.
        example_inputs: a tensor, a tuple of arguments or a dict of keywords for the model. It is
            run on them before and after, with its buffers and the random state left as they were.

    Raises:
        RuntimeError: if the outputs on `example_inputs` differ. The model is then as it was.

    Examples:
        >>> model = torch.nn.Sequential(torch.nn.Linear(4, 2, dtype=torch.cfloat), torch.nn.Tanh())
        >>> x = torch.randn(3, 4, dtype=torch.cfloat)
        >>> ck.convert(model, example_inputs=(x,))[0].activation
        Tanh()
    """
    check_precision(precision)
    steps = plan(model, fuse)
    if remade := [step for step in steps if step.replacement and step.replacement.new_parameters]:
        warnings.warn(
            f"new Parameters replace those of {', '.join(s.name or 'the model' for s in remade)}: "
            "make the optimizer anew, and pass old checkpoints through ck.convert_state_dict",
            stacklevel=2,
        )
    if example_inputs is None:
        return _carry_out(model, steps, precision)
    right = outputs_of(model, example_inputs)
    if not right:
        raise ValueError("the model returns no tensor on example_inputs, so nothing is checked")
    swapped = [step.replacement.layer for step in steps if step.replacement]
    with undoable(model) as undo:
        for step in steps:
            undo.callback(hand_over, step.old, step.old)
        # A lower precision moves the output too, and would hide a small fault.
        converted = _carry_out(model, steps, "highest")
        _compare(outputs_of(converted, example_inputs), right)
        undo.pop_all()
    for layer in swapped:
        layer.precision = precision
    return converted
