"""Running someone's model without leaving a trace, and comparing what comes out."""

import dataclasses
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from numbers import Number
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves, tree_map_only


def _put_back(where: dict[str, Any], before: dict[str, Any]) -> None:
    where.clear()
    where.update(before)


@contextmanager
def same_random_state(devices: set[torch.device]) -> Iterator[None]:
    """Afterwards torch's generators of these devices, Python's and numpy's are as they were."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        if numpy_random := sys.modules.get("numpy.random"):
            stack.callback(numpy_random.set_state, numpy_random.get_state())
        for device in devices:
            if device.type not in ("cpu", "meta"):
                generators = torch.get_device_module(device)
                stack.callback(generators.set_rng_state, generators.get_rng_state(device), device)
        yield


@contextmanager
def undoable(model: Module) -> Iterator[ExitStack]:
    """Afterwards each module has the attributes, children and buffers that it had.

    `pop_all()` on the stack keeps the changes instead.
    """
    with ExitStack() as stack:
        for module in model.modules():
            for where in (vars(module), module._modules, module._buffers):
                stack.callback(_put_back, where, dict(where))
        yield stack


def _numbers(output: object) -> Iterator[Tensor]:
    for leaf in tree_leaves(output):
        if isinstance(leaf, Tensor | Number):
            yield torch.as_tensor(leaf).clone()
        elif dataclasses.is_dataclass(leaf):
            yield from _numbers(vars(leaf))


@torch.no_grad()
def outputs_of(model: Module, inputs: object) -> list[Tensor]:
    """The tensors that the model returns. It runs on copies of its buffers and of the inputs."""
    if any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
        raise ValueError("example_inputs would initialise the lazy modules: run the model first")
    inputs = tree_map_only(Tensor, Tensor.clone, inputs)
    devices = {t.device for t in (*model.parameters(), *_numbers(inputs))}
    with same_random_state(devices), undoable(model):
        copies = {id(buffer): buffer.clone() for buffer in model.buffers()}
        for module in model.modules():
            held = module._buffers
            module._buffers.update({k: copies.get(id(v), v) for k, v in held.items()})
        if isinstance(inputs, Mapping):
            return list(_numbers(model(**inputs)))
        return list(_numbers(model(*inputs) if isinstance(inputs, tuple) else model(inputs)))


def difference(found: Tensor, right: Tensor, tolerance: float) -> str | None:
    """How two tensors differ, if by more than this fraction of the largest finite element."""
    if (found.shape, found.dtype) != (right.shape, right.dtype):
        return f"is {found.dtype} {tuple(found.shape)}, not {right.dtype} {tuple(right.shape)}"
    if not right.numel():
        return None
    inexact = right.is_floating_point() or right.is_complex()
    limit = tolerance * right.abs().nan_to_num(0, 0).max().item() if inexact else 0
    if torch.allclose(found, right, rtol=0, atol=limit, equal_nan=True):
        return None
    return f"moves by {(found - right).abs().max().item():.2g}" if inexact else "has other values"
