import pytest
import torch

from cplx_kernels.nn.loss import MSELoss


@pytest.mark.parametrize(("reduction", "right"), [("mean", 13.0), ("sum", 26.0), ("none", [25, 1])])
def test_values(reduction, right):
    loss = MSELoss(reduction=reduction)(torch.tensor([4 + 4j, 1j]), torch.tensor([1.0, 0.0]))
    torch.testing.assert_close(loss, torch.tensor(right, dtype=torch.float32))


def test_real_arguments_give_torchs_loss():
    a, b = torch.randn(2, 5, 3)
    torch.testing.assert_close(MSELoss()(a, b), torch.nn.MSELoss()(a, b))


def test_two_derivatives_are_right_at_zero_error_too():
    a = torch.tensor([1 + 2j, 3j], dtype=torch.complex128, requires_grad=True)
    b = torch.tensor([1 + 2j, 1], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(MSELoss(), (a, b))
    assert torch.autograd.gradgradcheck(MSELoss(), (a, b))


def test_misuse():
    with pytest.raises(ValueError, match=r"\(3, 1\) and \(3,\)"):
        MSELoss()(torch.ones(3, 1), torch.ones(3))
    with pytest.raises(ValueError, match="'average'"):
        MSELoss(reduction="average")
