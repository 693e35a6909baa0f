"""The rule, and the plans that follow from it. Nothing is compiled or run."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cplx_kernels.gpu import rule
from cplx_kernels.gpu.dense import plan_product
from cplx_kernels.gpu.kernels.elementwise import activate
from cplx_kernels.gpu.plan import Chip, Plan, make_plan
from cplx_kernels.gpu.problem import described_product
from cplx_kernels.gpu.routes import LIBRARY, NARROW, WIDE
from cplx_kernels.gpu.views import WORKSPACE, Blocks, View, contiguous_strides
from scripts.gpu.plans import excess, layer

H100 = Chip(90, 132)
sizes = st.integers(1, 200) | st.integers(1, 10**5)


def description(groups, m, n, k, transposed=False):
    def view(slot, rows, columns, transposed=False):
        shape = groups, rows, columns
        strides = (rows * columns, 1, rows) if transposed else contiguous_strides(shape)
        return View(slot, torch.complex64, shape, strides)

    x, w = view(0, m, k, transposed), view(1, n, k, transposed)
    return x, w, None, None, view(4, m, n), None, "relu", (), False, False


def names(plan):
    return [launch.kernel.name for launch in plan.launches]


@pytest.mark.parametrize(
    ("problem", "kind", "scheme", "split"),
    [
        ((1, 128, 207, 207), "direct", "3xtf32", False),
        ((8, 4140, 96, 96), "direct", "3xtf32", False),
        ((1, 64, 64, 16384), "direct", "3xtf32", True),
        ((1, 65536, 181, 2), "direct", "fp32", False),
        ((1, 65536, 181, 181), "streamed", "3xtf32", False),
        ((1, 181, 181, 65536, True), "direct", "3xtf32", True),
        ((1, 512, 512, 8192, True), "packed", "3xtf32", True),
        ((1, 4096, 4096, 4096, True), "packed", "3xfp16", False),
        ((1, 4096, 4096, 4096), "packed", "3xfp16", False),
    ],
)
def test_routes_on_an_h100(problem, kind, scheme, split):
    route = rule.choose(described_product(*description(*problem)), "highest", H100)
    assert (route.kind, route.scheme, route.slices > 1) == (kind, scheme, split)


@pytest.mark.parametrize("capability", [80, 86, 89, 90, 100, 120])
def test_the_library_takes_large_exact_products_where_tensor_cores_cannot_win(capability):
    def takes(size, precision):
        product = described_product(*description(1, size, size, size))
        return rule.choose(product, precision, Chip(capability, 100)) == LIBRARY

    assert takes(2048, "highest") == (capability in (86, 89, 120))
    assert not takes(2048, "high")
    assert not takes(128, "highest")


@given(sizes, sizes, sizes, st.booleans(), st.sampled_from(list(WIDE)), st.sampled_from([80, 90]))
def test_plans_fit_the_chip_and_their_workspace(m, n, k, transposed, precision, capability):
    chip, (m, n) = Chip(capability, 100), (m, min(n, 2**28 // m, 2**40 // (m * k)))
    arguments = description(1, m, n, k, transposed)
    route = rule.choose(described_product(*arguments), precision, chip)
    assert route.scheme in ("fp32", WIDE[precision], NARROW[precision])
    assert capability == 90 or not route.tile.tma
    plan = make_plan(plan_product, chip, *arguments, precision)
    assert plan.workspace_bytes < 2**31
    for launch in plan.launches:
        assert 0 < launch.programs < 2**31
        for value in launch.arguments.values():
            view = value.view if isinstance(value, Blocks) else value
            if isinstance(view, View) and view.slot == WORKSPACE:
                assert view.offset + view.nbytes <= plan.workspace_bytes


@pytest.mark.parametrize(
    ("shape", "real"),
    [
        ((128, 784, 32), True),
        ((128, 3072, 64), True),
        ((1, 256, 256), False),
        ((32, 64, 64), False),
    ],
)
def test_small_shapes_take_one_launch_for_each_product(shape, real):
    launched = [names(plan) for plan in layer(90, *shape, real_input=real).values()]
    assert launched == [["direct_product"], ["pull_back"], ["direct_product"], ["direct_product"]]


def test_the_packed_route_takes_three_launches_and_a_small_redo_grid():
    plan = layer(90, 4096, 4096, 4096)["y"]
    assert names(plan) == ["pack_operands", "packed_product", "direct_product"]
    assert plan.launches[2].programs == H100.processors
    assert ["maxnreg" in launch.options for launch in plan.launches] == [False, True, True]


def test_changing_batches_compile_few_kernels():
    steps = [layer(90, batch, 64, 32) for batch in range(1, 501, 7)]
    variants = {x.variant() for step in steps for plan in step.values() for x in plan.launches}
    assert len(variants) <= 7


@pytest.mark.parametrize(
    "shape", [(65536, 181, 181), (16384, 256, 256), (50000, 320, 130)], ids=str
)
def test_tall_shapes_move_few_bytes(shape):
    for plan in layer(90, *shape, parts="y dx dw").values():
        assert 1 <= excess(plan, *shape) <= 1.5


def test_packing_shows_in_the_count_of_bytes():
    # Two reads of each operand, a write and a read of x and of w at twice its size, and y.
    shape = 2048, 2048, 2048
    assert excess(layer(90, *shape)["y"], *shape) == pytest.approx(11 / 3, rel=0.01)


@pytest.mark.parametrize("shape", [(2**23, 181, 181), (2**15, 2**14, 2**14)], ids=str)
def test_workspace_is_bounded(shape):
    plans = layer(90, *shape, activation="gabor").values()
    assert 0 < max(plan.workspace_bytes for plan in plans) <= 1.5 * 2**30


def test_a_launch_must_name_its_kernels_arguments():
    with pytest.raises(TypeError, match=r"activate lacks, or does not take, .*bias.*typo"):
        Plan(H100).launch(activate, 1, warps=1, typo=0)
