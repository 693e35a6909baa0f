import itertools
import math

import pytest
import torch

from cplx_kernels._graph.lower import RULES, NoRealForm, Parts, Table, lower
from tests.graph.programs import ROUND, STEPS, assert_same, inputs, lowered, program

aten = torch.ops.aten


def complex_ops(graph):
    return {
        node.target
        for node in graph.nodes
        if node.op == "call_function"
        and isinstance(node.meta.get("val"), torch.Tensor)
        and node.meta["val"].is_complex()
    }


@pytest.mark.parametrize("seed", range(ROUND))
def test_random_programs(seed):
    function = program(seed)
    assert_same(lowered(function), function, inputs())


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, a, b):
        outputs = self.function(torch.view_as_complex(a), torch.view_as_complex(b))
        return [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in outputs]


def pairs(batch=3):
    return tuple(torch.randn(batch, 4, 4, 2, dtype=torch.float64) for _ in range(2))


def exported(function, **options):
    batch = {0: torch.export.Dim.DYNAMIC}
    traced = torch.export.export(Wrapped(function), pairs(), dynamic_shapes=(batch, batch))
    module = traced.run_decompositions().graph_module
    lower(module.graph, options.pop("table", RULES), strict=True, **options)
    module.recompile()
    return module


@pytest.mark.parametrize("first", range(0, len(STEPS), 12))
def test_a_strict_lowering_leaves_nothing_complex_at_any_batch_size(first):
    def function(a, b):
        return [step(a, b) for step in STEPS[first : first + 12]]

    module = exported(function, exact=False)
    assert not complex_ops(module.graph)
    assert_same(module, Wrapped(function), pairs(batch=5))


def test_a_strict_lowering_names_the_op_and_the_line_unless_a_table_has_it():
    def function(a, b):
        return [torch.fft.fft(a.mT * 2).conj() @ b]

    with pytest.raises(NoRealForm, match=r"_fft_c2c.* has no real form.*test_lower.py:\d+"):
        exported(function)
    table = Table(RULES)
    table.keep(aten._fft_c2c)
    table.rule(aten.bmm.default)(
        lambda a, b: Parts(a.re @ b.re - a.im @ b.im, a.re @ b.im + a.im @ b.re)
    )
    module = exported(function, table=table)
    assert complex_ops(module.graph) <= {
        aten._fft_c2c.default,
        aten.view_as_complex.default,
        aten.permute.default,
    }
    assert_same(module, Wrapped(function), pairs())


def special_values(dtype):
    big, tiny = (1e30, 1e-30) if dtype == torch.float32 else (1e200, 1e-200)
    edge = math.log(torch.finfo(dtype).max) + 0.2
    sizes = [0.0, tiny, 1e-4, 0.7, 1.0, 1.5, 30.0, edge, big, math.inf]
    values = [sign * size for size in sizes for sign in (1, -1)]
    return torch.view_as_complex(torch.tensor(list(itertools.product(values, values)), dtype=dtype))


def assert_same_where_torch_has_a_value(found, expected):
    if expected.is_complex():
        size = torch.view_as_real(expected).abs().nan_to_num(0, 0).amax(-1, keepdim=True)
        found, expected = torch.view_as_real(found), torch.view_as_real(expected)
        known = ~expected.isnan().any(-1, keepdim=True)
    else:
        size, known = expected.abs().nan_to_num(0, 0), ~expected.isnan()
    info = torch.finfo(expected.dtype)
    close = (found == expected) | ((found - expected).abs() <= 16 * info.eps * size + info.tiny)
    assert (close | ~known).all(), (found[~close & known], expected[~close & known])


UNARY = "abs angle sgn exp expm1 log log2 log10 log1p sqrt rsqrt sin cos tan sinh cosh tanh sigmoid"
FUNCTIONS = {name: getattr(torch, name) for name in UNARY.split()} | {
    "reciprocal": torch.reciprocal,
    "square": lambda z: z**2,
    "cut after a real factor": lambda z: (z * -1.0).angle(),
    "cut after a sum": lambda z: (z.conj() + z.real - 1).sqrt(),
    "cut after a negation": lambda z: (-z).log(),
    "quotient": lambda z: z[:, None] / z[::3].contiguous(),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_zeros_infinities_branch_cuts_and_overflowing_squares(name, dtype):
    z = special_values(dtype)
    assert_same_where_torch_has_a_value(lowered(FUNCTIONS[name])(z), FUNCTIONS[name](z))


def test_gradients_at_zero_are_torchs():
    def function(z):
        return z.abs(), z.angle(), z.sgn(), z**2

    z = torch.tensor([0, 1j, -2], dtype=torch.complex128, requires_grad=True)
    assert_same(lowered(function), function, [z])


def test_outputs_keep_their_strides_and_aliases_and_inputs_are_written():
    def function(state, x):
        state.mul_(x.exp())
        y = x.mT * 2
        return y, y.imag, y[1:], x.real, (x + 0).conj()

    state, x = (z.detach() for z in inputs())
    twin = state.clone()
    found, expected = lowered(function)(state, x), function(twin, x)
    torch.testing.assert_close((state, *found), (twin, *expected), check_stride=True)
    found[0].zero_()
    assert not found[1].any()
    assert not found[2].any()
    assert found[3].data_ptr() == x.data_ptr()


def test_joins_and_splits_between_layers_vanish():
    def function(re, im):
        z = torch.view_as_complex(torch.stack([2 * re, 3 * im], -1))
        z = torch.complex(z.real.relu(), z.imag.relu()) * 1j
        return z.abs()

    graphs, given = [], [torch.randn(5, dtype=torch.float64).requires_grad_() for _ in range(2)]
    assert_same(lowered(function, graphs), function, given)
    assert not complex_ops(graphs[0])
