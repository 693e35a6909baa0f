"""Each of the CPU's routes gives the same values, and the one that suits a layer is chosen."""

import random

import pytest
import torch

from tests.ops.conv.definitions import check, exact, operands, ours
from tests.ops.conv.routes import ROUTES, taking
from tests.oracle import activation_for, assert_close, randn, widen

both_directions = pytest.mark.parametrize("transposed", [False, True], ids=["conv", "transposed"])
both_formats = pytest.mark.parametrize("last", [False, True], ids=["first", "last"])


def draw(rng, route):
    """The operands and options of a small layer that the route can take."""
    while True:
        axes, transposed = rng.choice([1, 2, 2] + [3] * (route != "depthwise")), rng.random() < 0.5
        size, kernel, stride, dilation, padding, extra = ([] for _ in range(6))
        for _ in range(axes):
            size.append(rng.randint(1, (150, 24, 6)[axes - 1]))
            kernel.append(rng.randint(1, (30, 7, 3)[axes - 1]))
            stride.append(1 if route == "depthwise" and transposed else rng.choice([1, 1, 2, 3, 5]))
            dilation.append(rng.choice([1, 1, 2, 3]))
            padding.append(rng.randint(0, (kernel[-1] - 1) * dilation[-1] // 2 + 1))
            extra.append(rng.randrange(stride[-1]))
        groups, inputs, outputs = rng.choice([1, 1, 2]), rng.randint(1, 40), rng.randint(1, 40)
        if route == "depthwise":
            groups, inputs, outputs = rng.randint(2, 40), 1, 1
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        options |= {"transposed": True, "output_padding": extra} if transposed else {}
        rooms = zip(size, kernel, stride, padding, dilation, strict=True)
        if all(
            (n - 1) * s + d * (k - 1) >= 2 * p if transposed else n + 2 * p > d * (k - 1)
            for n, k, s, p, d in rooms
        ):
            shape, last = (rng.randint(1, 3), groups * inputs, *size), rng.random() < 0.5
            made = operands(shape, groups * outputs, kernel, "cpu", groups, transposed, last=last)
            return made, options


@pytest.mark.parametrize("route", ROUTES)
def test_random_layers(simd, route):
    rng, taken = random.Random(route), 0
    for _ in range(30):
        made, options = draw(rng, route)
        name = rng.choice([None, "tanh", "gelu", "modrelu"])
        with taking(route) as counts:
            check(*made, activation_for(name, len(made[2])), limit=3e-6, **options)
        taken += counts[route] > 2 * counts["resummed"]
    assert taken >= 24


#: Input, outputs, kernel and options, for each way in which these routes cut their work.
LAYERS = {
    "tiled": {
        "many tiles": ((3, 17, 40, 70), 9, (3, 3), {"padding": 1}),
        "many channels": ((1, 150, 6, 11), 140, (2, 3), {}),
        "long lines": ((2, 17, 3000), 18, (3,), {}),
        "long window": ((1, 9, 300), 9, (70,), {"dilation": 2}),
    },
    "unfolded": {
        "several turns": ((3, 30, 30, 20), 2, (5, 5), {}),
        "long overlap": ((2, 2, 500), 3, (200,), {}),
        "long patches": ((2, 40, 300), 2, (299,), {}),
    },
    "depthwise": {"several boxes": ((1, 9, 40, 70), 9, (9, 8), {"groups": 9, "padding": 4})},
}


@pytest.mark.parametrize(("route", "layer"), [(r, name) for r in LAYERS for name in LAYERS[r]])
@both_directions
def test_large_layers(simd, route, layer, transposed):
    shape, outputs, kernel, options = LAYERS[route][layer]
    groups = options.get("groups", 1)
    made = operands(shape, outputs, kernel, "cpu", groups, transposed, last=transposed)
    with taking(route) as counts:
        check(*made, "gelu", transposed=transposed, **options)
    # A depthwise weight's gradient has no route of its own.
    others = sum(counts.values()) - counts[route] - made[1].numel() * (route == "depthwise")
    assert others < 0.03 * counts[route]


@pytest.mark.parametrize("precision", ["highest", "high"])
@pytest.mark.parametrize("route", ROUTES)
def test_same_bits_on_any_number_of_threads(simd, route, precision):
    groups = 40 if route == "depthwise" else 1
    x, weight, bias = operands((3, 40, 30, 40), 40, (3, 3), groups=groups)
    x.detach()[1, :, 10:20] = 0
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3, 16):
            torch.set_num_threads(count)
            with taking(route) as counts:
                y = ours(x, weight, bias, "tanh", precision=precision, groups=groups)
                results.append([y, *torch.autograd.grad(y, (x, weight), y.detach())])
            assert counts[route] >= x.numel() + y.numel()
    finally:
        torch.set_num_threads(threads)
    for other in results[1:]:
        assert all(map(torch.equal, results[0], other))


@pytest.mark.parametrize("route", ["direct", "unfolded", "tiled"])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_bad_pixel_reaches_only_the_taps_that_read_it(simd, route, bad):
    x, weight, _ = operands((2, 9, 8, 11), 10, (3, 3))
    grad = randn(2, 10, 6, 9)
    (expected,) = torch.autograd.grad(exact(x, weight), weight, widen(grad))
    x.detach()[1, 4, 3, 0] = bad
    with taking(route):
        (found,) = torch.autograd.grad(ours(x, weight), weight, grad)
    reads = torch.zeros(weight.shape, dtype=torch.bool)
    reads[:, 4, :, 0] = True
    assert torch.equal(found.isfinite(), ~reads)
    assert_close(found[~reads], expected[~reads])


@pytest.mark.parametrize("real", [None, "x", "weight"])
@both_directions
def test_taps_that_meet_only_padding(simd, real, transposed):
    made = operands((2, 5, 4, 6), 7, (5, 3), "cpu", 1, transposed, real)
    with taking() as counts:
        check(*made, "tanh", transposed=transposed, dilation=(3, 9), padding=(6, 9))
    assert sum(counts.values()) == made[0].numel() + 2 * 7 * 4 * 6 + 5 * 7 * 3


@pytest.mark.parametrize(
    ("route", "shape", "outputs", "kernel", "options"),
    [
        ("tiled", (1, 64, 40, 40), 64, (3, 3), {"padding": 1}),
        ("tiled", (1, 64, 16, 50), 64, (5, 2), {"stride": (2, 1), "transposed": True}),
        ("direct", (2, 1, 64, 64), 16, (3, 3), {}),
        ("unfolded", (8, 16, 1), 1, (4096,), {"transposed": True}),
        ("depthwise", (2, 64, 7, 7), 64, (7, 7), {"padding": 3, "groups": 64}),
    ],
)
@both_formats
def test_the_route_that_is_chosen(simd, route, shape, outputs, kernel, options, last):
    kinds = {name: options[name] for name in ("groups", "transposed") if name in options}
    made = operands(shape, outputs, kernel, last=last, **kinds)
    with taking() as counts:
        y = ours(*made, **options)
    assert counts[route] == y.numel() > 100 * counts["resummed"]
