"""Every adapter, alone and fused, against the untouched module in every situation.

A new adapter needs a row in `cases.py`, and is then put through all of this.
"""

import copy
from unittest import mock

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from cplx_kernels._adapt import table
from cplx_kernels._adapt.classes import base_class
from cplx_kernels._adapt.evidence import class_name
from cplx_kernels._adapt.stages.pointwise import Pointwise
from cplx_kernels._adapt.stages.stage import installed_in
from tests.adapt.cases import C64, EVERY, cases
from tests.adapt.compare import assert_same, check_accelerated, results, sample


def strided(x):
    """With channels last, or transposed."""
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 2 else x.T.contiguous().T


def input_edited(model, x):
    def call(h):
        y = model(h) * 1
        h += 1
        return y

    return results(model, x, call=call)


def strided_input_edited(model, x):
    return input_edited(model, strided(x))


def frozen_and_input_edited(model, x):
    return input_edited(model.requires_grad_(False).eval(), x)


def channels_last(model, x):
    return results(model, strided(x))


def half_zero(model, x):
    return results(model, x * (torch.arange(x.shape[-1]) >= x.shape[-1] // 2))


def checkpointed(model, x):
    return results(model, x, call=lambda h: checkpoint(model, h, use_reentrant=False))


def under_torch_func(model, x):
    def loss(parameters, x):
        y = torch.func.functional_call(model, parameters, x)
        return (y * torch.linspace(-1, 2, y.numel()).view(y.shape)).sin().real.sum()

    grads, grad = torch.func.grad(loss, (0, 1))(dict(model.named_parameters()), x)
    return {**grads, "input": grad, **dict(model.named_buffers())}


def state_taken_earlier(model, x):
    state = model.state_dict()
    return {**results(model, x), **state}


def patched(owner, name):
    method = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *args, **kwargs: 0.5 * method(*args, **kwargs))


def own_class_patched(model, x):
    with patched(base_class(model), "forward"):
        return results(model, x)


def last_parts_class_patched(model, x):
    with patched(base_class([*model.modules()][1:][-1]), "forward"):
        return results(model, x)


def method_bound(model, x):
    """It raises for a model with no convolution of torch's, and is then passed over."""
    layer = next(part for part in model.modules() if hasattr(part, "_conv_forward"))
    with patched(layer, "_conv_forward"):
        return results(model, x)


FUSED = [input_edited, checkpointed, last_parts_class_patched, method_bound]
ALONE = [*FUSED, strided_input_edited, frozen_and_input_edited, channels_last, half_zero]
ALONE += [under_torch_func, state_taken_earlier, own_class_patched]
BAD_INPUTS = {
    "other channels": lambda x: torch.cat([x, x[:, :1]], 1),
    "another last axis": lambda x: x[..., 1:].contiguous(),
    "another dtype": lambda x: x.real if x.is_complex() else x.cfloat(),
    "one axis": lambda x: x.flatten()[:4],
    "one more axis": lambda x: x[None],
    "no samples": lambda x: x[:0],
}


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return error


def as_listed(name, situation, found, right, old, x):
    """Takes out the differences that the manual lists, after checking that they are as it says."""
    buffers = dict(old.named_buffers())
    if buffers and situation in (checkpointed, state_taken_earlier):
        once = results(copy.deepcopy(old), x)
        for key in buffers:
            if torch.allclose(found[key], once[key], atol=1e-5):
                right[key] = once[key]
    if situation is half_zero:
        assert all(value.isfinite().all() for value in found.values())
        for key, value in right.items():
            right[key] = value.where(value.isfinite(), found[key])
        if name in ("torchcvnn.Cardioid", "complextorch.CVCardiod", "complextorch.modReLU"):
            right["input"][..., : x.shape[-1] // 2] = found["input"][..., : x.shape[-1] // 2]


def check(name, old, x, situations, fused_with=None):
    new = check_accelerated(old, x, fused_with=fused_with)
    if name != "wire.ComplexGaborLayer":  # The original saves its result too.
        edited = results(new, x, call=lambda x: new(x).mul_(2))
        assert_same(edited, results(new, x, call=lambda x: 2 * new(x)))
    new.load_state_dict(old.state_dict())
    old.train(), new.train()
    for buffer in (*old.buffers(), *new.buffers()):
        buffer.detach_()  # complexPyTorch's hang on the graph, and torch would not copy them.
    for situation in situations:
        right = outcome(situation, copy.deepcopy(old), x)
        if isinstance(right, Exception):  # Ours may then work, as it never gives less.
            assert situation not in (channels_last, half_zero, checkpointed, own_class_patched)
            continue
        try:
            found = situation(copy.deepcopy(new), x)
            as_listed(name, situation, found, right, old, x)
            assert_same(found, right, 1e-4)
            if "output" in right and right["output"].is_contiguous():
                assert found["output"].is_contiguous()
        except Exception as error:
            error.add_note(f"in the situation {situation.__name__}")
            raise
    return new


def check_bad_inputs(old, new, x):
    for fault, spoil in BAD_INPUTS.items():
        with torch.no_grad():
            found, right = (outcome(model, spoil(x)) for model in (new, old))
        if isinstance(right, torch.Tensor):
            torch.testing.assert_close(found, right, rtol=1e-3, atol=1e-4, equal_nan=True)
        elif fault != "no samples":  # Some libraries stumble over an empty batch, and we do not.
            assert isinstance(found, Exception), (fault, right)


@pytest.mark.filterwarnings("ignore::UserWarning")
@cases(EVERY)
def test_an_adapter_gives_what_the_untouched_module_gives(make, case):
    name, shape = case[0], case[3]
    old, x = make(*case[:3]), torch.randn(shape[1:]) if shape[0] == "real" else sample(*shape)
    x = x + 0.5j * x.real + 1 if x.is_complex() else x  # Correlated parts, off the centre.
    new = check(name, old, x, ALONE)
    check_bad_inputs(copy.deepcopy(old), new, x)
    stage = installed_in(new) and installed_in(new).stage(new)
    if stage and stage.fuses:
        check(name, nn.Sequential(old, make("torchcvnn.CPReLU", (), {})), x, FUSED, "1")
    elif isinstance(stage, Pointwise):
        old = nn.Sequential(make("torch.Conv2d", (4, 4, 1), C64), old)
        new = check(name, old, x, FUSED, "1")
        for call in (new, lambda x: new[1](new[0](x))):
            assert_same(
                results(new, x, call=lambda x, call=call: call(x).mul_(2)),
                results(old, x, call=lambda x: 2 * old(x)),
            )


def test_every_adapter_has_a_case(make):
    modules = [m for case in EVERY for m in make(*case[:3]).modules()] + [nn.Sequential()]
    classes = {cls for module in modules for cls in type(module).__mro__}
    met = {*map(class_name, classes), *(f"*.{cls.__name__}" for cls in classes)}
    rows = {name for name, adapter in table.BUILT_IN.items() if "refuse" not in repr(adapter)}
    assert rows - met == set()
