"""Running someone's model without leaving a trace, to compare its results."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from numbers import Number
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves, tree_map_only

from cplx_kernels._adapt.probe import same_random_state


def _put_back(where: dict[str, Any], before: dict[str, Any]) -> None:
    where.clear()
    where.update(before)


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
