import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.utils._pytree import tree_leaves

import cplx_kernels as ck
from tests.oracle import assert_close, assert_matches, randn, widen

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def split(function):
    return lambda *zs: torch.complex(
        function(*(z.real for z in zs)), function(*(z.imag for z in zs))
    )


sigmoid, tanh, relu, times = map(split, (torch.sigmoid, torch.tanh, torch.relu, torch.mul))


def formula(layer, suffix, x, h, c):
    """One step, as torch's manual writes it."""

    def product(name, z):
        bias = getattr(layer, f"bias_{name}{suffix}", None)
        return nn.functional.linear(z + 0j, getattr(layer, f"weight_{name}{suffix}"), bias)

    given, kept = product("ih", x), product("hh", h)
    if layer.mode == "LSTM":
        i, f, g, o = (given + kept).chunk(4, -1)
        c = times(sigmoid(f), c) + times(sigmoid(i), tanh(g))
        h = times(sigmoid(o), tanh(c))
        return product("hr", h) if getattr(layer, "proj_size", 0) else h, c
    if layer.mode == "GRU":
        r, z, _ = sigmoid(given + kept).chunk(3, -1)
        n = tanh(given.chunk(3, -1)[2] + times(r, kept.chunk(3, -1)[2]))
        return times(1 + 1j - z, n) + times(z, h), c
    return (tanh if layer.mode == "RNN_TANH" else relu)(given + kept), c


def by_formula(layer, x, *starts):
    x, finals = x.transpose(0, 1) if layer.batch_first else x, []
    for depth in range(layer.num_layers):
        outputs = []
        for order, way in [(1, ""), (-1, "_reverse")][: 1 + layer.bidirectional]:
            (h, c), found = (starts[0][len(finals)], starts[-1][len(finals)]), []
            for frame in x.unbind()[::order]:
                h, c = formula(layer, f"_l{depth}{way}", frame, h, c)
                found.append(h)
            outputs.append(torch.stack(found[::order]))
            finals.append((h, c))
        x = torch.cat(outputs, -1)
    states = [torch.stack(each) for each in zip(*finals, strict=True)][: len(starts)]
    return joined((x.transpose(0, 1) if layer.batch_first else x, states))


def joined(results):
    return torch.cat([t.flatten() for t in tree_leaves(results)])


def call(layer, x, *starts):
    return joined(layer(x, starts if len(starts) > 1 else starts[0]))


def states_for(layer, batch):
    rows = layer.num_layers * (1 + layer.bidirectional)
    sizes = [layer.proj_size or layer.hidden_size, layer.hidden_size][: 1 + (layer.mode == "LSTM")]
    return [randn(rows, batch, size).requires_grad_() for size in sizes]


DEEP = {"num_layers": 2, "bidirectional": True, "batch_first": True}
LAYERS = [
    *((name, options) for name in ("RNN", "GRU", "LSTM") for options in ({"bias": False}, DEEP)),
    ("RNN", {"nonlinearity": "relu"}),
    ("LSTM", {"proj_size": 2, **DEEP}),
]


@pytest.mark.parametrize("steps", [2, 7])
@pytest.mark.parametrize(("name", "options"), LAYERS)
def test_values_and_gradients(name, options, steps):
    layer, torchs = (getattr(module, name)(3, 5, **options) for module in (ck.nn, nn))
    shapes = [[(key, p.shape) for key, p in each.state_dict().items()] for each in (layer, torchs)]
    assert shapes[0] == shapes[1]
    x = randn(4, steps, 3, real=steps == 2) if layer.batch_first else randn(steps, 4, 3).conj()
    assert_matches(call, by_formula, layer, x.requires_grad_(), *states_for(layer, 4), limit=1e-5)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_cell_is_one_step(backend, name):
    cell = getattr(ck.nn, f"{name}Cell")(3, 5, device=backend)
    assert list(cell.state_dict()) == list(getattr(nn, f"{name}Cell")(3, 5).state_dict())
    states = [randn(4, 5, device=backend).requires_grad_() for _ in range(1 + (name == "LSTM"))]

    def step(cell, x, *states):
        return joined(formula(cell, "", x, states[0], states[-1])[: len(states)])

    assert_matches(call, step, cell, randn(4, 3, device=backend), *states, limit=1e-5)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_packed_and_unbatched_sequences_agree(name):
    layer = getattr(ck.nn, name)(3, 5, **DEEP)
    sequences, starts = [randn(n, 3) for n in (2, 7, 5)], states_for(layer, 3)
    y, finals = layer(
        pack_sequence(sequences, enforce_sorted=False),
        tuple(starts) if name == "LSTM" else starts[0],
    )
    for i, (x, found) in enumerate(zip(sequences, unpack_sequence(y), strict=True)):
        own = [state[:, i] for state in tree_leaves(finals)]
        assert_close(joined((found, own)), call(layer, x, *(s[:, i] for s in starts)), 1e-5)


@pytest.mark.parametrize("steps", [3, 9])
def test_dropout_lies_between_the_layers_in_training(steps):
    layer, x = ck.nn.GRU(3, 5, 2, dropout=1.0), randn(steps, 2, 3)
    assert torch.equal(layer(x)[0], layer(2 * x)[0])
    assert not torch.equal(layer(x)[1][0], layer(2 * x)[1][0])
    assert not torch.equal(layer.eval()(x)[0], layer(2 * x)[0])


def test_with_the_rest_of_pytorch():
    layer, x = ck.nn.LSTM(3, 4), randn(6, 2, 3)
    right = joined(layer(x))
    with torch.autocast("cpu"):
        assert_close(joined(pickle.loads(pickle.dumps(layer))(x)), right)
    assert_close(joined(torch.export.export(layer, (x,)).module()(x)), right)
    assert_close(joined(torch.compile(layer, backend="aot_eager")(x)), right, 1e-5)
    assert_close(torch.vmap(lambda x: layer(x)[0], 1, 1)(x), layer(x)[0], 1e-5)
    wide = widen(layer)
    assert torch.autograd.gradgradcheck(
        lambda x: wide(x)[0], widen(x).requires_grad_(), fast_mode=True
    )
    torch.compiler.reset()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ck.nn.GRU(3, 5)(randn(6, 2, 4)),
            r"input has shape \[6, 2, 4\], but must have shape \[6, 2, 3\]",
        ),
        (lambda: ck.nn.GRU(3, 5)(randn(3)), "must have 3 dimensions, or 2 without a batch"),
        (lambda: ck.nn.GRU(3, 5)(randn(0, 2, 3)), "at least one step"),
        (
            lambda: ck.nn.GRU(3, 5)(randn(6, 2, 3), randn(2, 5)),
            r"hx has shape \[2, 5\], but must have shape \[1, 2, 5\]",
        ),
        (
            lambda: ck.nn.GRU(3, 5)(widen(randn(6, 2, 3))),
            "input is torch.complex128 on cpu, but must be torch.complex64",
        ),
        (lambda: ck.nn.LSTM(3, 5)(randn(6, 2, 3), randn(1, 2, 5)), r"hx must be a pair \(h, c\)"),
        (
            lambda: ck.nn.LSTMCell(3, 5)(randn(2, 3), (randn(2, 5), randn(5))),
            r"hx\[1\] has shape \[5\]",
        ),
        (lambda: ck.nn.RNN(3, 5, nonlinearity="gelu"), "nonlinearity is 'gelu'"),
        (lambda: ck.nn.RNNCell(3, 5, dtype=torch.float32), "dtype must be"),
    ],
)
def test_misuse(call, message):
    with pytest.raises((RuntimeError, ValueError, TypeError), match=message):
        call()
