import pytest
import torch

from cplx_kernels._adapt.cast import cast


def test_complex_and_real_tensors_keep_their_kind_and_value():
    model = torch.nn.Sequential(torch.nn.Linear(2, 3, dtype=torch.complex64), torch.nn.PReLU())
    model.register_buffer("phase", torch.tensor([1 + 2j]))
    model.register_buffer("count", torch.tensor(7))
    weight = model[0].weight
    weight.grad = torch.full_like(weight, 1j)
    before = {key: value.clone() for key, value in model.state_dict().items()}

    assert cast(model, torch.complex128) is model
    assert {key: value.dtype for key, value in model.state_dict().items()} == {
        "phase": torch.complex128,
        "count": torch.int64,
        "0.weight": torch.complex128,
        "0.bias": torch.complex128,
        "1.weight": torch.float64,
    }
    assert model[0].weight is weight
    torch.testing.assert_close(weight.grad, torch.full_like(weight, 1j))
    torch.testing.assert_close(cast(model, torch.complex64).state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex32, "complex64"])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(TypeError, match=r"must be torch\.complex64 or torch\.complex128"):
        cast(torch.nn.PReLU(), dtype)
