"""Functions that take part in every mode of autograd, and in every transform of torch.func.

`torch.autograd.Function` can do that too, but it builds a class for each call under a transform,
which costs as much as ten torch ops, and its `jvp` gives zeros under a second `jvp`. So a
`Transformable` applies its own rule for the innermost transform, and calls itself for the next.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch as wrappers
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

#: Tensors, of which some may be None.
Tensors = Sequence[Any]
_Kind = wrappers.TransformType


def is_transformed() -> bool:
    """Whether torch.func or forward-mode AD is at work."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def with_bits_resolved(value: Any) -> Any:
    """In forward-mode AD, torch fails an assertion on any view of a lazily conjugated primal."""
    lazy = forward_ad._current_level >= 0 and isinstance(value, Tensor)
    return value.resolve_conj().resolve_neg() if lazy else value


def is_functionalized() -> bool:
    return any(each.key() == _Kind.Functionalize for each in wrappers.get_interpreter_stack() or ())


class Transformable:
    """A function from tensors to one tensor. Its rules are written with such functions again."""

    def forward(self, *inputs: Any) -> Tensor:
        """The value, for plain tensors."""
        raise NotImplementedError

    def saves(self, inputs: Tensors, output: Tensor) -> Tensors:
        """What the next two rules get as `saved`."""
        return inputs

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        """The gradient of one input."""
        raise NotImplementedError

    def pull_all(self, saved: Tensors, grad: Tensor, needed: Sequence[bool]) -> Tensors:
        """The gradients that are needed. A function whose gradients share work defines this."""
        return [self.pull(saved, grad, i) if need else None for i, need in enumerate(needed)]

    def push(self, saved: Tensors, tangent: Tensor, index: int) -> Tensor:
        """What the tangent of one input adds to that of the output."""
        raise NotImplementedError

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        """The result for a batch along `dims`, and its own batch axis. This one is elementwise."""
        return self(*batch_first(inputs, dims, size)), 0

    def __call__(self, *inputs: Any) -> Tensor:
        inputs = tuple(t if t is None else wrappers.unwrap_if_dead(t) for t in inputs)
        if torch._C._are_functorch_transforms_active():
            transform = retrieve_current_functorch_interpreter()
            return _RULES[transform.key()](self, transform, inputs)
        if any(t is not None and wrappers.is_legacy_batchedtensor(t) for t in inputs):
            return _under_legacy_vmap(self, inputs)
        if _is_tracked(inputs) or forward_ad._current_level >= 0:
            return _Recorded.apply(self, None, *inputs)  # type: ignore[attr-defined]
        return self.forward(*inputs)


class Bilinear(Transformable):
    """A function that is linear in each of its two inputs."""

    def push(self, saved: Tensors, tangent: Tensor, index: int) -> Tensor:
        return self(saved[0], tangent) if index else self(tangent, saved[1])


def batch_first(inputs: Tensors, dims: Tensors, size: int) -> list[Any]:
    """The tensors with the batch as their first axis, repeated if they have none."""
    return [
        t if t is None else t.expand(size, *t.shape) if dim is None else t.movedim(dim, 0)
        for t, dim in zip(inputs, dims, strict=True)
    ]


def _is_tracked(inputs: Tensors) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in inputs)


def _unwrapped(tensors: Tensors, level: int) -> list[Any]:
    return [t if t is None else wrappers._unwrap_for_grad(t, level) for t in tensors]


def _tangent(function: Transformable, saved: Tensors, tangents: Tensors) -> Any:
    terms = [function.push(saved, t, index) for index, t in enumerate(tangents) if t is not None]
    return sum(terms[1:], terms[0]) if terms else None


class _Recorded(_SingleLevelFunction):
    """A node of the ordinary autograd graph, or of the graph of one `grad` transform."""

    @staticmethod
    def forward(ctx: Any, function: Transformable, transform: Any, *inputs: Any) -> Tensor:
        if transform is None:
            output = function.forward(*inputs).detach()  # A view could not be edited in place.
        else:
            with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
                output = _below(function, transform, inputs)
        ctx.function, saved = function, function.saves(inputs, output)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[2:]
        if grad is None:
            return None, None, *[None] * len(needed)
        return None, None, *ctx.function.pull_all(ctx.saved_tensors, grad, needed)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        return _tangent(ctx.function, ctx.saved_tensors, tangents[2:])


def _below(function: Transformable, transform: Any, inputs: Tensors) -> Tensor:
    with transform.lower():
        output = function(*_unwrapped(inputs, transform.level()))
    return wrappers._wrap_for_grad(output, transform.level())


def _under_grad(function: Transformable, transform: Any, inputs: Tensors) -> Tensor:
    # Any other tensor is a constant of this transform, even if an outer one tracks it.
    level = transform.level()
    inputs = [
        t
        if t is None or wrappers.maybe_get_level(t) == level
        else wrappers._wrap_for_grad(t, level)
        for t in inputs
    ]
    if not _is_tracked(inputs):
        return _below(function, transform, inputs)
    with enable_single_level_autograd_function():
        return _Recorded.apply(function, transform, *inputs)  # type: ignore[attr-defined]


def _under_jvp(function: Transformable, transform: Any, inputs: Tensors) -> Tensor:
    level = transform.level()
    tangents = [
        None if t is None or wrappers.maybe_get_level(t) != level else forward_ad.unpack_dual(t)[1]
        for t in inputs
    ]
    with transform.lower():
        inputs = _unwrapped(inputs, level)
        output = function(*inputs)
        tangent = _tangent(function, function.saves(inputs, output), _unwrapped(tangents, level))
    output = wrappers._wrap_for_grad(output, level)
    if tangent is None:
        return output
    return forward_ad.make_dual(output, wrappers._wrap_for_grad(tangent, level))


def _under_vmap(function: Transformable, transform: Any, inputs: Tensors) -> Tensor:
    level = transform.level()
    pairs = ((t, None) if t is None else wrappers._unwrap_batched(t, level) for t in inputs)
    inputs, dims = zip(*pairs, strict=True)
    with transform.lower():
        if all(dim is None for dim in dims):
            return function(*inputs)
        output, dim = function.batched(inputs, dims, transform.batch_size())
    return wrappers._add_batch_dim(output, dim, level)


_RULES = {_Kind.Grad: _under_grad, _Kind.Jvp: _under_jvp, _Kind.Vmap: _under_vmap}


def _under_legacy_vmap(function: Transformable, inputs: Tensors) -> Tensor:
    """`vectorize=True` and `is_grads_batched` use an older vmap, which has no stack to ask."""

    def has_batch(t: Tensor | None, level: int) -> bool:
        # A tensor with no batch at this level is given one, of the size that is asked for.
        sizes = {len(torch._remove_batch_dim(t, level, n, 0)) for n in (1, 2) if t is not None}
        return len(sizes) == 1

    level = next(n for n in itertools.count(1) if any(has_batch(t, n) for t in inputs))
    dims = [0 if has_batch(t, level) else None for t in inputs]
    inputs = [
        t if dim is None else torch._remove_batch_dim(t, level, 1, 0)
        for t, dim in zip(inputs, dims, strict=True)
    ]
    output, dim = function.batched(inputs, dims, len(inputs[dims.index(0)]))
    return torch._add_batch_dim(output, dim, level)
