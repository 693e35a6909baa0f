"""Operands whose memory is not what their shape suggests: lazy bits, and resized storage."""

import pytest
import torch
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import cplx_kernels as ck
from tests.oracle import assert_close, randn, widen

ops = torch.ops.cplx_kernels

#: Each op, and the shapes of its tensors.
CALLS = {
    "linear": (lambda x, w, b: ck.linear(x, w, b, "tanh"), [(6, 5), (7, 5), (7,)]),
    "matmul": (ck.matmul, [(2, 3, 5), (2, 5, 4), (4,)]),
    "grouped": (ck.grouped_linear, [(3, 2, 5), (2, 4, 5), (2, 4)]),
    "modewise": (ck.modewise_linear, [(2, 3, 5), (3, 4, 5)]),
    "norm": (lambda z, b: ck.group_norm(z, 1, None, b, activation="gelu"), [(2, 3, 5), (3,)]),
    "conv": (lambda x, w, b: ck.conv1d(x, w, b, activation="gelu"), [(2, 3, 6), (4, 3, 2), (4,)]),
    "activate": (lambda z, b: ops.activate(z, b, "gelu", [], None, 1), [(2, 3, 5), (3,)]),
}
LAZY = {"conj": lambda t: t.conj_physical().conj(), "neg": lambda t: torch._neg_view(-t)}


def tensors_of(name, device, dtype=torch.complex64):
    return [0.3 * randn(*shape, device=device).to(dtype) for shape in CALLS[name][1]]


@torch.library.custom_op("cplx_tests::with_lazy_bits", mutates_args=())
def with_lazy_bits(tensors: list[torch.Tensor], name: str, bit: str) -> torch.Tensor:
    """Sets the bits where the dispatcher no longer looks at them, if a mode is active."""
    lazy = {"conj": torch.conj, "neg": torch._neg_view}[bit]
    return CALLS[name][0](*map(lazy, tensors)).clone()


@with_lazy_bits.register_fake
def _(tensors, name, bit):
    return CALLS[name][0](*tensors).clone()


def selectively(function, *arguments):
    contexts = lambda: create_selective_checkpoint_contexts([])  # noqa: E731
    return checkpoint(function, *arguments, use_reentrant=False, context_fn=contexts)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("bit", LAZY)
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_lazy_bits_inside_a_custom_op_under_a_dispatch_mode(kernel, name, bit, dtype):
    tensors = tensors_of(name, kernel, dtype)
    resolved = [t.conj_physical() if bit == "conj" else -t for t in tensors]
    assert torch.equal(selectively(with_lazy_bits, tensors, name, bit), CALLS[name][0](*resolved))


def test_a_lazy_conjugate_inside_a_custom_op_on_the_first_compiled_call():
    tensors = tensors_of("linear", "cpu")
    compiled = torch.compile(lambda ts: with_lazy_bits(ts, "linear", "conj"), backend="aot_eager")
    assert_close(
        compiled(tensors), ck.reference.linear(*(widen(t).conj() for t in tensors), "tanh")
    )


class Wrapper(torch.Tensor):
    """Hands its tensor to every op as it is, lazy bits included."""

    @staticmethod
    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda t: t.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, func(*args, **kwargs))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("bit", LAZY)
def test_lazy_bits_inside_a_wrapper_subclass(kernel, name, bit):
    function, tensors = CALLS[name][0], tensors_of(name, kernel)
    y = function(*(Wrapper(LAZY[bit](t)) for t in tensors))
    assert torch.equal(y.inner, function(*tensors))


@pytest.mark.parametrize("bit", LAZY)
def test_lazy_bits_in_the_backward_pass_inside_a_wrapper_subclass(kernel, bit):
    def backward(grad, saved):
        return ops._activation_backward(grad, saved, None, "cardioid", [], False, True, False)

    tensors = randn(2, 4, 5, device=kernel)
    found = backward(*(Wrapper(LAZY[bit](t)) for t in tensors))
    assert all(torch.equal(a.inner, b) for a, b in zip(found, backward(*tensors), strict=True))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kept", [0, 8])
def test_resized_storage_is_an_error(kernel, name, kept):
    for index in range(len(CALLS[name][1])):
        tensors = tensors_of(name, kernel)
        tensors[index].untyped_storage().resize_(kept)
        with pytest.raises(RuntimeError, match="storage"):
            CALLS[name][0](*tensors)


def test_a_freed_parameter_of_the_activation_is_an_error(kernel):
    layer = ck.nn.Linear(5, 7, activation=ck.nn.ModReLU(7), device=kernel).to(kernel)
    layer.activation.bias.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match=r"parameter has shape .* resized to 0"):
        layer(randn(3, 5, device=kernel))


@pytest.mark.parametrize("freed", ["weight", "output", "grad"])
def test_storage_that_is_freed_before_backward_is_an_error(kernel, freed):
    x, weight, bias = tensors_of("linear", kernel)
    y = ck.linear(x.requires_grad_(), weight, bias, "tanh")
    grad = torch.ones_like(y)
    {"weight": weight, "output": y, "grad": grad}[freed].untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        y.backward(grad)


@pytest.mark.parametrize("name", ["linear", "modewise", "conv", "activate"])
def test_a_sparse_incoming_gradient(kernel, name):
    """Where the result has been reshaped, torch's own products refuse one too."""
    tensors = [t.requires_grad_() for t in tensors_of(name, kernel)]
    y = CALLS[name][0](*tensors)
    grad = torch.randn_like(y) * (torch.rand_like(y.real) < 0.5)
    expected = torch.autograd.grad(y, tensors, grad, retain_graph=True)
    for a, b in zip(torch.autograd.grad(y, tensors, grad.to_sparse()), expected, strict=True):
        assert_close(a, b)
