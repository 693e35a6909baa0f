"""Each way to write a complex product is found, and each near miss is left."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from tests.graph.programs import assert_same, complex_, raised, real, rewrites

#: A real or complex product, and the shapes of its two operands.
PRODUCTS = {
    "linear": (F.linear, (2, 3, 4), (5, 4)),
    "matmul": (lambda x, w: x @ w, (2, 3, 4), (2, 4, 5)),
    "blocks": (lambda x, w: torch.einsum("...bi,bio->...bo", x, w), (2, 3, 4), (3, 4, 5)),
    "modes": (lambda x, w: torch.einsum("bixy,ioxy->boxy", [x, w]), (2, 3, 4, 2), (3, 5, 4, 2)),
    "conv1d": (lambda x, w: F.conv1d(x, w, padding="same", groups=2), (4, 7), (6, 2, 3)),
    "conv2d": (lambda x, w: F.conv2d(x, w, None, (2, 1), 1), (2, 3, 6, 5), (4, 3, 3, 2)),
    "transposed": (
        lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1),
        (2, 3, 4, 3),
        (3, 2, 3, 3),
    ),
}


def four(f, a, b, c, d):
    return f(a, c) - f(b, d), f(a, d) + f(b, c)


def parts():
    return real(3, 4), real(3, 4), real(5, 4), real(5, 4)


@pytest.mark.parametrize("name", PRODUCTS)
def test_each_kind_of_product_whole_and_in_four(name):
    f, x, w = PRODUCTS[name]

    def function(x, w):
        return f(x, w.conj()), *four(f, x.real, x.imag, w.real, w.imag)

    found = rewrites(function, complex_(*x), complex_(*w))
    assert [text[0] for text in found] == ["4", "c"]


def test_every_choice_of_signs():
    """Half of them are a complex product, up to conjugations and a factor."""

    def function(a, b, c, d):
        sums = []
        for index, signs in enumerate(itertools.product([torch.add, torch.sub], repeat=2)):
            x, y = a + index, b + index
            sums += [
                signs[0](F.linear(x, c), F.linear(y, d)),
                signs[1](F.linear(y, c), F.linear(x, d)),
            ]
            x, y = a - index, b - index
            sums += [
                signs[0](-F.linear(y, d), F.linear(x, c)),
                signs[1](F.linear(x, d), F.linear(-y, c)),
            ]
        return sums

    assert len(rewrites(function, *parts())) == 4


def gauss(a, b, c, d, u, v):
    first, second = F.linear(a, c, u), F.linear(b, d, v)
    return first - second, F.linear(a + b, c + d, u + v) - first - second


def other_gauss(a, b, c, d, u, v):
    shared = F.linear(a + b, c)
    return shared - F.linear(b, c + d) + u, shared + F.linear(a, d - c) - v


def two_layers(a, b, c, d, u, v):
    return F.linear(a, c, u) - F.linear(b, d, v), F.linear(b, c, u) + F.linear(a, d, v)


def in_place(a, b, c, d, u, v):
    re = a.mm(c.T)
    re -= b.mm(d.t())
    return re.relu_(), torch.addmm(v, a, d.T).add_(b.mm(c.t())).relu_()


def with_a_residual(a, b, c, d, u, v):
    return F.linear(a, c) + a[:, :1] - F.linear(b, d), u + F.linear(a, d) + F.linear(b, c)


def last_axis(a, b, c, d, u, v):
    x, w = torch.stack([a, b], -1), torch.stack([c, d])
    re = x[..., 0] @ w[0].T - x[..., 1] @ w[1].T
    return torch.stack([re, x[..., 0] @ w[1].T + x[..., 1] @ w[0].T], -1)


def halves(a, b, c, d, u, v):
    return torch.cat(four(F.linear, *torch.cat([a, b], 1).chunk(2, 1), c, d), 1).view(-1)


def one_batch(a, b, c, d, u, v):
    x = torch.cat([a, b])
    (ac, bc), (ad, bd) = F.linear(x, c, u).chunk(2), F.linear(x, d, v).chunk(2)
    return ac - bd, ad + bc


def checkpointed(*operands):
    return torch.utils.checkpoint.checkpoint(two_layers, *operands, use_reentrant=False)


WAYS = [gauss, other_gauss, two_layers, in_place, with_a_residual, last_axis, halves, one_batch]


@pytest.mark.parametrize("way", [*WAYS, checkpointed])
def test_ways_to_write_it(way):
    assert len(rewrites(way, *parts(), real(5), real(5))) == 1


def nonlinear(a, b, c, d):
    return four(lambda x, w: F.linear(x, w).tanh(), a, b, c, d)


def a_third_weight(a, b, c, d):
    return F.linear(a, c) - F.linear(b, d), F.linear(a, d) + F.linear(b, c.flip(0))


def a_factor(a, b, c, d):
    return F.linear(a, c).sub(F.linear(b, d), alpha=2), F.linear(a, d) + F.linear(b, c)


def other_padding(a, b, c, d):
    a, b, c, d = a[:, None], b[:, None], c[:, None, :3], d[:, None, :3]
    re = F.conv1d(a, c, padding=1) - F.conv1d(b, d, padding=1)
    return re, F.conv1d(a, d, padding=1) + F.conv1d(b, c, padding=2, dilation=2)


def a_product_is_read(a, b, c, d):
    first = F.linear(a, c)
    return first - F.linear(b, d), F.linear(a, d) + F.linear(b, c), first


def written_between(a, b, c, d):
    a, b, c, d = (x.detach().clone() for x in (a, b, c, d))
    re = F.linear(a, c) - F.linear(b, d)
    torch.sigmoid_(a[0])
    return re, F.linear(a, d) + F.linear(b, c)


def a_product_is_written(a, b, c, d):
    first = F.linear(a, c)
    first[0] = 0
    return first - F.linear(b, d), F.linear(a, d) + F.linear(b, c)


def without_gradients(a, b, c, d):
    with torch.no_grad():
        re = F.linear(a, c) - F.linear(b, d)
    return re, F.linear(a, d) + F.linear(b, c)


def detached(a, b, c, d):
    return F.linear(a, c) - F.linear(b, d), F.linear(a.detach(), d) + F.linear(b, c)


def a_broadcast_part(a, b, c, d):
    return four(F.linear, a, b[:1], c, d)


def halves_of_the_features(a, b, c, d):
    (ac, bc), (ad, bd) = F.linear(a[0], c[:4]).chunk(2), F.linear(a[0], d[:4]).chunk(2)
    return ac - bd, ad + bc


def under_vmap(a, b, c, d):
    return torch.vmap(lambda a, b: four(F.linear, a, b, c, d))(a, b)


MISSES = [nonlinear, a_third_weight, a_factor, other_padding, a_product_is_read, written_between]
MISSES += [a_product_is_written, without_gradients, detached, a_broadcast_part]


@pytest.mark.parametrize("miss", [*MISSES, halves_of_the_features, under_vmap])
def test_near_misses(miss):
    assert not rewrites(miss, *parts())


def test_products_that_autocast_narrows_are_left():
    def function(*operands):
        with torch.autocast("cpu"):
            return four(F.linear, *operands)

    assert not rewrites(function, *(x.float() for x in parts()), limit=0)


def each_part(f, g=None):
    return lambda z, b: torch.complex(f(z.real), (g or f)(z.imag))


#: What follows a product, and the formula that it is fused as.
EPILOGUES = [
    (lambda z, b: torch.tanh(z + b), "tanh"),
    (lambda z, b: (z - b).real, "real"),
    (each_part(lambda x: F.leaky_relu(x, 0.2)), "leaky_relu"),
    (lambda z, b: torch.view_as_complex(F.softshrink(torch.view_as_real(z), 0.3)), "softshrink"),
    (lambda z, b: torch.exp(1j * (0.3 * z) - (0.2 * z).abs().square()), "gabor"),
    (lambda z, b: F.relu(z.abs() + b.real) * z.sgn(), "modrelu"),
    (lambda z, b: z.sin().mul_(2), "sin"),
    (each_part(F.relu, torch.tanh), None),
    (each_part(lambda x: F.gelu(x, approximate="tanh")), None),
    (each_part(lambda x: F.leaky_relu(x, 0.2), F.leaky_relu), None),
    (lambda z, b: z.tanh() + z, None),
    (lambda z, b: torch.tanh(z + b[:, None]), None),
    (lambda z, b: torch.tanh(b - z), None),
    (lambda z, b: torch.exp((0.1 + 1j) * z - z.abs().square()), None),
    (lambda z, b: F.relu(z.abs() + b.real[:, None]) * z.sgn(), None),
]


def test_biases_and_activations():
    def function(x, w, b):
        return [after(F.linear(x, w), b) for after, _ in EPILOGUES]

    found = rewrites(function, complex_(4, 3), complex_(4, 3), complex_(4))
    assert [text.partition("fused with ")[2] or None for text in found] == [n for _, n in EPILOGUES]


def test_a_bias_and_an_activation_on_parts_that_come_one_after_the_other():
    def function(x, w, b):
        f = PRODUCTS["blocks"][0]
        re = F.relu(f(x[:1].real, w[0]) - f(x[:1].imag, w[1]) + b[0])
        return re, F.relu(f(x[:1].imag, w[0]) + f(x[:1].real, w[1]) + b[1])

    (found,) = rewrites(function, complex_(2, 3, 4), real(2, 3, 4, 5), real(2, 3, 5))
    assert found.endswith("fused with relu")


def test_results_keep_their_strides_and_one_graph_serves_every_size(monkeypatch):
    monkeypatch.setattr(torch.backends.opt_einsum, "enabled", False)  # It would fix every size.

    def function(x, w):
        y = torch.einsum("bix,iox->box", x, w)
        return y, y.permute(2, 0, 1).view(-1), torch.einsum("bix,iox,bjx->oj", x, w, x)

    notes, w = [], complex_(3, 4, 5)
    compiled = raised(function, notes, dynamic=True)
    for batch in (2, 7):
        x = complex_(batch, 3, 5)
        assert_same(compiled, function, (x, w))
        assert compiled(x, w)[0].stride() == function(x, w)[0].stride()
    assert [note.rewritten for note in notes] == [True, True]


def test_a_cast_that_changes_nothing_keeps_its_readers():
    def function(x, w):
        return (x @ w).real.type(torch.float64) + x.real.to(torch.float64)

    assert rewrites(function, complex_(3, 4), complex_(4, 4)) == ["complex matmul, fused with real"]
