"""Sparse, nested and 16-bit tensors, and subclasses. DTensors are in two_ranks.py."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

import cplx_kernels as ck
from cplx_kernels._ops.product import definition
from tests.oracle import activation_for, assert_close, assert_matches, operands, randn, widen

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|prototype stage|invariant checks)")
LAYOUTS = [torch.sparse_coo, torch.sparse_csr]
PRODUCTS = {
    "linear": (ck.linear, ck.reference.linear, (6, 5), (7, 5), (7,)),
    "linear-3d": (ck.linear, ck.reference.linear, (2, 6, 5), (7, 5), (7,)),
    "matmul": (ck.matmul, ck.reference.matmul, (6, 5), (5, 7), (7,)),
    "matmul-3d": (ck.matmul, ck.reference.matmul, (2, 6, 5), (2, 5, 7), (7,)),
    "grouped": (ck.grouped_linear, definition.grouped_linear, (6, 2, 5), (2, 7, 5), (2, 7)),
    "modewise": (ck.modewise_linear, ck.reference.modewise_linear, (6, 5, 2), (5, 7, 2)),
}


def product_case(name, real, device):
    """The function, its definition, and arguments of which the one at index `real` is real."""
    ours, theirs, *shapes = PRODUCTS[name]
    tensors = [0.3 * randn(*s, device=device, real=i == real) for i, s in enumerate(shapes)]
    return ours, theirs, [t.requires_grad_() for t in tensors] + ["tanh"] * (len(shapes) - 2)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_sparse_operand(backend, name, layout):
    for which, real in [(0, None), (1, None), (0, 0), (1, 1), (0, 1)]:
        ours, theirs, arguments = product_case(name, real, backend)
        if layout == torch.sparse_csr and arguments[which].dim() > 2:
            layout = torch.sparse_coo  # Torch cannot differentiate a batch of CSR matrices.
        stored = torch.arange(arguments[which].shape[-1]) % 3 != 1
        thin = arguments[which].detach() * stored.to(backend)
        arguments[which] = thin.requires_grad_()
        wide = [widen(argument) for argument in arguments]
        arguments[which] = thin.detach().to_sparse(layout=layout).requires_grad_()
        y, right = ours(*arguments), theirs(*wide)
        assert_close(y, right)
        grad = torch.randn_like(y)
        found = list(torch.autograd.grad(y, arguments[:3], grad))
        expected = list(torch.autograd.grad(right, wide[:3], widen(grad)))
        found[which] = found[which].to_dense().cpu() * stored
        expected[which] = expected[which] * stored
        for a, b in zip(found, expected, strict=True):
            assert_close(a, b)


def test_a_vast_sparse_matrix_is_not_made_dense(backend):
    size = 1 << 20
    x = torch.sparse_coo_tensor([[3], [5]], [2j], (size, size), device=backend)
    weight = randn(1, size, device=backend)
    y = ck.linear(x, weight, None, "relu")
    assert_close(y[3], ck.nn.CReLU()(2j * widen(weight[:, 5])))
    assert y.count_nonzero() <= 1
    assert ck.nn.CReLU()(x).coalesce().values().tolist() == [2j]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(
    ("module", "stays_sparse"),
    [(ck.nn.Tanh(), True), (ck.nn.Abs2(), True), (ck.nn.Gaussian(), False)],
)
def test_an_activation_of_a_sparse_tensor(backend, layout, module, stays_sparse):
    z = 0.5 * randn(4, 5, device=backend).tril()
    y = module(z.to_sparse(layout=layout))
    assert y.layout == (layout if stays_sparse else torch.strided)
    assert_close(y.to_dense(), module(widen(z)))


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_input_under_autocast(backend, name, dtype):
    ours, theirs, (x, *rest) = product_case(name, 0, backend)
    x = x.detach().to(dtype).requires_grad_()
    with torch.autocast(backend.type, dtype=dtype):
        assert_matches(ours, theirs, x.detach(), *rest)
        y = ours(x, *rest)
    assert y.dtype == torch.complex64
    wide = widen(x)
    y.abs().sum().backward()
    theirs(wide, *map(widen, rest)).abs().sum().backward()
    assert_close(x.grad, wide.grad, torch.finfo(dtype).eps)


def test_a_compiled_model_under_autocast():
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), ck.nn.Linear(5, 3), ck.nn.Abs())
    x = torch.randn(6, 4)
    with torch.autocast("cpu"):
        assert_close(torch.compile(model, backend="aot_eager", fullgraph=True)(x), model(x))


@pytest.mark.parametrize("name", ["linear", "grouped", "alone"])
def test_a_jagged_input(backend, name):
    offsets = torch.tensor([0, 2, 6], device=backend)
    if name == "alone":
        ours = theirs = lambda z, module: module(z)
        arguments = operands(6, 5, 1, backend)[0], activation_for("modrelu", 5, backend)
    else:
        ours, theirs, arguments = product_case(name, None, backend)

    def nested(x, *rest):
        given = torch.nested.nested_tensor_from_jagged(x, offsets)
        y = ours(given, *rest)
        assert y.shape[:2] == given.shape[:2]
        return y.values()

    arguments = arguments[0].detach(), *arguments[1:]
    with torch.no_grad():
        assert_matches(nested, theirs, *arguments)
    with pytest.raises(RuntimeError, match=r"train on the input's \.values"):
        nested(*arguments)


def test_dropout_of_a_jagged_input():
    z = randn(60, 5)
    y = ck.nn.Dropout()(torch.nested.nested_tensor_from_jagged(z, torch.tensor([0, 2, 60])))
    kept = y.values() != 0
    assert 0 < kept.sum() < kept.numel()
    assert_close(y.values(), 2 * z * kept)


def test_other_nested_tensors_are_told_what_to_do(backend):
    pieces = [randn(2, 5), randn(3, 5)]
    jagged, weight = torch.nested.nested_tensor(pieces, layout=torch.jagged), randn(5, 5)
    for call in (
        lambda: ck.linear(torch.nested.nested_tensor(pieces), weight),
        lambda: ck.linear(jagged.transpose(1, 2), weight),
        lambda: ck.matmul(jagged, weight),
        lambda: ck.linear(weight, jagged),
    ):
        with pytest.raises(RuntimeError, match=r"pad it with torch\.nested\.to_padded_tensor"):
            call()


class KnowsOnlyTorch(torch.Tensor):
    """As the subclasses of quantization libraries, it handles a list of ops that lacks ours."""

    def __new__(cls, inner):
        wrapper = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if op.namespace != "aten":
            return NotImplemented
        return op(*tree_map_only(cls, lambda t: t.inner, args), **(kwargs or {}))


def test_a_subclass_that_knows_only_torchs_ops(backend):
    x, weight, bias = (t.detach() for t in operands(4, 5, 3))
    right = ck.reference.linear(widen(x), widen(weight), widen(bias), "tanh")
    assert_close(ck.linear(x, KnowsOnlyTorch(weight), bias, "tanh"), right)
    assert_close(ck.linear(KnowsOnlyTorch(x), weight, bias, "tanh"), right)
