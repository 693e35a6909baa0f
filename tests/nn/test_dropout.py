import pytest
import torch

from cplx_kernels.nn.dropout import Dropout


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128, torch.float32])
def test_one_mask_serves_both_parts_and_the_gradient(dtype):
    torch.manual_seed(0)
    x = torch.randn(200, 100, dtype=dtype, requires_grad=True)
    y = Dropout(0.25)(x.conj())
    kept = y != 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.02)
    torch.testing.assert_close(y, x.conj() * kept / 0.75)
    y.real.sum().backward()
    torch.testing.assert_close(x.grad, kept.to(dtype) / 0.75)


def test_evaluation_and_the_ends_of_the_range():
    x = torch.randn(5, dtype=torch.complex64)
    assert Dropout().eval()(x) is x
    assert Dropout(0)(x) is x
    assert torch.equal(Dropout(1)(x), torch.zeros_like(x))


def test_an_expanded_input_gets_a_whole_mask():
    torch.manual_seed(0)
    y = Dropout()(torch.ones(64, dtype=torch.complex64).expand(2, 64))
    assert not torch.equal(y[0], y[1])


@pytest.mark.parametrize("p", [-0.1, 1.1, float("nan")])
def test_a_bad_probability_is_refused(p):
    with pytest.raises(ValueError, match="between 0 and 1"):
        Dropout(p)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float32])
def test_in_place_draws_the_same_mask(dtype):
    x = torch.randn(50, dtype=dtype)
    torch.manual_seed(1)
    right = Dropout(0.3)(x)
    torch.manual_seed(1)
    assert Dropout(0.3, inplace=True)(x) is x
    assert torch.equal(x, right)
