"""Running someone's model without leaving a trace, to compare its results."""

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
def _same_random_state(devices: set[torch.device]) -> Iterator[None]:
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
    with _same_random_state(devices), undoable(model):
        copies = {id(buffer): buffer.clone() for buffer in model.buffers()}
        for module in model.modules():
            held = module._buffers
            module._buffers.update({k: copies.get(id(v), v) for k, v in held.items()})
        if isinstance(inputs, Mapping):
            return list(_numbers(model(**inputs)))
        return list(_numbers(model(*inputs) if isinstance(inputs, tuple) else model(inputs)))
