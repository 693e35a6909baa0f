"""Every route of the product, against complex128."""

import itertools
import mmap
import random

import pytest
import torch

from cplx_kernels.gpu import launches, rule
from cplx_kernels.gpu.routes import LIBRARY, NARROW, Route
from tests.gpu.harness import (
    DEVICE,
    HIGHEST,
    LIMITS,
    PACKED_TF32,
    POINTERS,
    STREAMED,
    TMA,
    assert_near,
    blank,
    exact,
    multiply,
    normal,
    wide,
)

ROUTES = {
    **HIGHEST,
    "streamed": STREAMED,
    "packed-tf32": PACKED_TF32,
    "shallow": Route("direct", "fp32", rule.SHALLOW),
    "small": Route("direct", "3xtf32", rule.SMALL),
    "tf32": Route("direct", "tf32", rule.MEDIUM),
    "fp16": Route("packed", "fp16", TMA),
    "bf16": Route("packed", "bf16", TMA._replace(columns=2 * TMA.columns)),
}
every_variant = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
every_route = pytest.mark.parametrize("route", HIGHEST.values(), ids=HIGHEST)


@every_variant
def test_awkward_shape_with_bias_and_preactivation(route):
    """Two tiles each way, of which the second is nearly empty."""
    m, n = route.tile.rows + 3, route.tile.columns // 2 + 3
    x, w, bias, z = normal(m, 75), normal(n, 75), normal(n), blank(m, n)
    y = multiply(x, w, route, bias=bias, z=z, activation="relu")
    assert_near(z, exact(x, w) + wide(bias), LIMITS[route.scheme])
    assert torch.equal(torch.view_as_real(y), torch.view_as_real(z).relu())


@pytest.mark.parametrize(
    "route", [HIGHEST["direct"], STREAMED, HIGHEST["packed"], LIBRARY], ids=lambda route: route.kind
)
@pytest.mark.parametrize("real", ["x", "w", None])
@pytest.mark.parametrize("activation", ["identity", "real"])
def test_real_operands_real_results_and_conjugates(route, real, activation):
    """A weight gradient has both operands transposed, and takes another form."""
    rows, bias = (normal(5, 37, real=real == "x"), normal(3, 37, real=real == "w")), normal(3)
    columns = [operand.mT.contiguous().mT for operand in rows]
    for (x, w), conj_x, conj_w in itertools.product([rows, columns], [False, True], [False, True]):
        got = multiply(x, w, route, bias=bias, activation=activation, conj_x=conj_x, conj_w=conj_w)
        want = exact(x, w, conj_x, conj_w) + wide(bias)
        assert_near(got, want.real if activation == "real" else want, 2e-6)


@every_route
def test_real_result_of_split_sums_and_its_preactivation(route):
    x, w, z = normal(9, 200), normal(5, 200), blank(9, 5)
    assert_near(multiply(x, w, route, activation="real"), exact(x, w).real, 2e-6)
    assert torch.equal(multiply(x, w, route, activation="real", z=z), z.real)
    assert_near(z, exact(x, w), 2e-6)


LAYOUTS = {
    "transposed": lambda rows, k: normal(k, rows).mT,
    "stepped": lambda rows, k: normal(2 * rows, 3 * k + 1)[::2, 1::3],
    "same rows": lambda rows, k: normal(1, k).expand(rows, k),
    "same terms": lambda rows, k: normal(rows, 1).expand(rows, k),
}


@every_route
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(route, layout):
    x, w = LAYOUTS[layout](5, 150), LAYOUTS["transposed"](9, 150)
    assert_near(multiply(x, w, route, conj_w=True), exact(x, w, conj_w=True), 2e-6)
    assert_near(multiply(w, x, route), exact(w, x), 2e-6)


@every_route
def test_real_operand_at_an_odd_offset(route):
    x, w = normal(5, 152, real=True)[:, 1:-1], normal(7, 150)
    assert_near(multiply(x, w, route), exact(x, w), 2e-6)


def grouped_layer(route, groups, m, n, k, **options):
    """Groups interleaved in memory, a strided bias, and guard columns beside the outputs."""
    x, w = normal(m, groups, k).transpose(0, 1), normal(groups, n, k)
    bias, b = normal(n, 2 * groups).mT[::2], -normal(groups, 1, real=True).abs().expand(groups, n)
    store = blank(2, m, groups, n + 1)
    y, z = store[..., :n].transpose(1, 2)
    multiply(x, w, route, bias=bias, parameter=b, y=y, z=z, activation="modrelu", **options)
    want = exact(x, w) + wide(bias)[:, None]
    assert_near(z, want, 2e-6)
    assert_near(y, (want.abs() + wide(b)[:, None]).relu() * want.sgn(), 4e-6)
    assert store[..., n].isnan().all()


@pytest.mark.parametrize(
    "route", [*HIGHEST.values(), STREAMED._replace(slices=2), LIBRARY], ids=str
)
def test_groups(route):
    grouped_layer(route, 3, 5, 3, 140)


@pytest.mark.parametrize(
    ("sizes", "slices"),
    [((5, 9, 7, 40), 1), ((1, 70, 45, 40), 1), ((2, 9, 7, 300), 1), ((1, 23, 23, 70), 2)],
    ids=["groups", "rows-and-columns", "terms", "everything"],
)
def test_packing_goes_panel_by_panel(sizes, slices, monkeypatch):
    packs, pack = [], launches._pack
    monkeypatch.setattr(launches, "_pack", lambda *given: packs.append(given[1]) or pack(*given))
    grouped_layer(Route("packed", "3xfp16", POINTERS, slices), *sizes, panel=1024)
    assert len(packs) > 2
    assert max(side.values.nbytes for part in packs for side in part[:2]) <= 8 * 1024


def test_a_streamed_weight_goes_panel_by_panel():
    grouped_layer(STREAMED, 2, 5, 30, 50, panel=1024)


def test_more_than_one_band_of_tiles():
    x, w = normal(16 * 11 - 3, 9), normal(40, 9)
    assert_near(multiply(x, w, ROUTES["small"]), exact(x, w), 2e-6)


def test_no_terms_leaves_the_bias():
    bias = normal(5)
    y = multiply(normal(3, 0), normal(5, 0), bias=bias)
    assert torch.equal(y, bias.expand(3, 5))


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_random_shapes_by_the_rule(precision):
    pick = random.Random(precision).choice
    limit = LIMITS[NARROW[precision]]
    for m, n, k in [(3, 5, 4200)] + [
        [pick([3, 8, 9, 17, 127, 129]) for _ in "mnk"] for _ in range(5)
    ]:
        x, w = normal(m, k), normal(n, k)
        assert_near(multiply(x, w, precision), exact(x, w), limit)


@every_route
def test_same_bits_every_time_and_inputs_unchanged(route):
    x, w = normal(6, 300), normal(6, 300)
    before = x.clone(), w.clone()
    assert torch.equal(multiply(x, w, route), multiply(x, w, route))
    assert torch.equal(x, before[0])
    assert torch.equal(w, before[1])


@pytest.mark.parametrize("route", [HIGHEST["direct"], HIGHEST["packed-split"]], ids=["one", "two"])
def test_offsets_past_32_bits(route):
    """Every stride fits in int32, but the last rows and terms lie beyond it."""
    count = 2**31 + 2**27
    if DEVICE == "cpu":  # address space only: few pages are ever touched
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
        memory = torch.frombuffer(mmap.mmap(-1, 4 * count, flags), dtype=torch.float32)
    elif torch.cuda.mem_get_info()[0] > 8 * count:
        memory = torch.empty(count, device=DEVICE)
    else:
        pytest.skip("needs 18 GB of free GPU memory")
    far = memory.as_strided((34, 34), (2**26, 1)).copy_(normal(34, 34, real=True))
    y = memory.as_strided((34, 34), (2**26, 1), 64)
    w = normal(34, 34)
    for x in (far, far.mT):
        assert_near(multiply(x, w, route, y=y, activation="real"), exact(x, w).real, 2e-6)
