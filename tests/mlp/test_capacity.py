import pytest
import torch

from cplx_mlp import MLP, capacity

DEPTHS = (0, 2, 4, 8)
# Inputs, classes and width; then the parameter counts of the paper's Tables 1-4, by depth.
COUNTS = {
    (784, 10, 64): (50_816, 59_008, 67_200, 83_584),
    (10_000, 46, 64): (642_944, 651_136, 659_328, 675_712),
    (3072, 10, 128): (394_496, 427_264, 460_032, 525_568),
    (3072, 100, 128): (406_016, 438_784, 471_552, 537_088),
}
# Inputs and classes; then the real and complex widths of its Tables 5-8.
WIDTHS = {
    (784, 10): ((630, 315), (339, 207), (268, 170), (205, 134)),
    (10_000, 46): ((50, 25), (49, 25), (49, 25), (48, 24)),
    (3072, 10): ((162, 81), (148, 77), (138, 74), (123, 69)),
    (3072, 100): ((158, 79), (144, 75), (135, 72), (121, 67)),
}


def count(sizes, is_complex, bias=False):
    model = MLP(sizes, device="meta", dtype=torch.complex64 if is_complex else torch.float32)
    return capacity.real_parameters(model, bias=bias)


@pytest.mark.parametrize("is_complex", [False, True])
def test_every_parameter_count_of_the_paper(is_complex):
    for (n_in, n_out, width), counts in COUNTS.items():
        sizes = [capacity.matched_sizes(n_in, n_out, k, width, complex=is_complex) for k in DEPTHS]
        assert tuple(count(s, is_complex) for s in sizes) == counts


@pytest.mark.parametrize("is_complex", [False, True])
def test_every_width_of_the_paper(is_complex):
    for (n_in, n_out), widths in WIDTHS.items():
        for k, pair in zip(DEPTHS, widths, strict=True):
            sizes = capacity.budget_sizes(n_in, n_out, k, 500_000, complex=is_complex)
            assert sizes == [n_in, *[pair[is_complex]] * (k + 1), n_out]


def test_complex_widths_alternate():
    assert capacity.matched_sizes(784, 10, 4, 64) == [784, 32, 64, 32, 64, 32, 10]


@pytest.mark.parametrize("k", DEPTHS)
@pytest.mark.parametrize(("n_in", "n_out"), [(25, 5), (1, 100), (1000, 2)])
def test_match_on_complex_data_is_within_half_a_unit(n_in, n_out, k):
    real = capacity.matched_sizes(n_in, n_out, k, 64, complex=False, complex_input=True)
    sizes = capacity.matched_sizes(n_in, n_out, k, 64, complex_input=True)
    assert real == [2 * n_in, *[64] * (k + 1), n_out]
    assert (sizes[0], sizes[-1], len(sizes)) == (n_in, n_out, k + 3)
    assert abs(count(sizes, True) - count(real, False)) <= sizes[-3] + n_out


@pytest.mark.parametrize("is_complex", [False, True])
def test_budget_on_complex_data_is_the_nearest_width(is_complex):
    first, width, *_ = capacity.budget_sizes(
        25, 5, 2, 20_000, complex=is_complex, complex_input=True
    )
    assert first == (25 if is_complex else 50)
    miss = {m: abs(count([first, m, m, m, 5], is_complex) - 20_000) for m in range(50, 100)}
    assert width == min(miss, key=miss.get)


@pytest.mark.parametrize("k", DEPTHS)
@pytest.mark.parametrize("complex_input", [False, True])
def test_a_twin_gives_two_outputs_for_each_complex_target(k, complex_input):
    ends = {"complex_input": complex_input, "complex_output": True}
    sizes, real = (capacity.matched_sizes(13, 7, k, 64, complex=c, **ends) for c in (True, False))
    assert (sizes[-1], real[-1]) == (7, 14)
    assert abs(count(sizes, True) - count(real, False)) <= sizes[-3] + 7
    assert capacity.budget_sizes(13, 7, k, 20_000, complex=False, **ends)[-1] == 14


def test_biases_count_as_in_equation_13():
    assert count([3, 5], False, bias=True) == 3 * 5 + 5
    assert count([3, 5], True, bias=True) == 2 * 3 * 5 + 2 * 5
    assert capacity.real_parameters(MLP([1, 1], output="modrelu")) == 2 + 2 + 1


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (capacity.matched_sizes, (4, 2, 3, 8), "k is 3"),
        (capacity.matched_sizes, (4, 2, 2, 7), "width is 7"),
        (capacity.matched_sizes, (0, 2, 2, 8), "n_in is 0"),
        (capacity.budget_sizes, (4, 2, -2, 100), "k is -2"),
        (capacity.budget_sizes, (784, 10, 0, 100), "budget is 100.*1588"),
    ],
)
def test_impossible_requests_are_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
