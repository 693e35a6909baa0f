"""Comparing an accelerated model with its original."""

import copy

import torch
from torch import nn

import cplx_kernels as ck


def sample(*shape):
    return torch.randn(shape, dtype=torch.complex64)


def linear(inputs=5, outputs=5, **options):
    return nn.Linear(inputs, outputs, **{"dtype": torch.complex64, **options})


def shaken(model):
    """Initial values such as a zero bias or an identity matrix would hide faults."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def results(model, x, *rest, call=None):
    """The output, every gradient, and then the buffers."""
    torch.manual_seed(1)
    inputs = {n: p for n, p in model.named_parameters() if p.requires_grad}
    inputs["input"] = x.detach().requires_grad_()
    y = (model if call is None else call)(inputs["input"].clone(), *rest)
    grad = torch.randn(y.shape, dtype=y.dtype)
    grads = torch.autograd.grad(y, list(inputs.values()), grad, materialize_grads=True)
    buffers = {name: buffer.detach().clone() for name, buffer in model.named_buffers()}
    return {"output": y.detach(), **dict(zip(inputs, grads, strict=True)), **buffers}


def assert_same(found, right, tolerance=2e-5):
    """Each element, to a share of its tensor's largest. A gradient may be all cancellation, as is
    that of a bias before a norm, so for a layer's vectors the input's gradient sets a floor."""
    assert found.keys() == right.keys()
    floor = right["input"].abs().max().item()
    for name, value in right.items():
        size = max(value.abs().max().item(), 10 * floor * (value.dim() < 2 and "." in name))
        torch.testing.assert_close(
            found[name], value, rtol=0, atol=tolerance * size, msg=lambda m, n=name: f"{n}: {m}"
        )


class Calls(torch.utils._python_dispatch.TorchDispatchMode):
    """Lists the names of the ops that run."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.names.append(str(op).removesuffix(".default"))
        return op(*args, **kwargs or {})


def ops_of(model, *arguments):
    with Calls() as calls:
        copy.deepcopy(model)(*arguments)
    return calls.names


def check_accelerated(old, x, *rest, tolerance=2e-5, fused_with=None):
    """All of the model is taken, and it trains and evaluates as it did. Returns the new one."""
    report = ck.acceleration_report(old)
    assert report
    assert fused_with is None or report[0].fused_with == fused_with
    assert all(entry.accelerated for entry in report), report
    new = ck.accelerate(copy.deepcopy(old))
    assert ops_of(new, x.clone(), *rest) != ops_of(old, x.clone(), *rest)
    for training in (True, True, False):
        found, right = (results(model.train(training), x, *rest) for model in (new, old))
        assert_same(found, right, tolerance)
        assert found["output"].is_contiguous() or not right["output"].is_contiguous()
    return new
