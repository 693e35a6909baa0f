import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_close, assert_matches, randn

CAUSAL = torch.ones(5, 7, dtype=torch.bool).tril()


def definition(q, k, v, added=0.0):
    return ((q @ k.mH).real / q.shape[-1] ** 0.5 + added).softmax(-1).to(v.dtype) @ v


def operands():
    return [randn(2, 3, *shape).requires_grad_() for shape in [(5, 4), (7, 4), (7, 4)]]


@pytest.mark.parametrize(
    ("options", "added"),
    [
        ({}, 0.0),
        ({"is_causal": True}, CAUSAL.log()),
        ({"attn_mask": CAUSAL}, CAUSAL.log()),
        ({"attn_mask": torch.arange(7.0).expand(5, 7)}, torch.arange(7.0)),
    ],
)
def test_the_function(options, added):
    assert_matches(
        lambda q, k, v: ck.scaled_dot_product_attention(q, k, v, **options),
        lambda q, k, v: definition(q, k, v, added),
        *operands(),
    )


def test_autocast_changes_nothing():
    q, k, v = operands()
    with torch.autocast("cpu"):
        y = ck.scaled_dot_product_attention(q, k, v)
    assert torch.equal(y, ck.scaled_dot_product_attention(q, k, v))


OPTIONS = [
    {},
    {"batch_first": True, "bias": False},
    {"kdim": 5, "vdim": 3},
    {"add_bias_kv": True, "add_zero_attn": True},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_the_layer_starts_as_torchs_does(options):
    states = []
    for nn in ck.nn, torch.nn:
        torch.manual_seed(0)
        states.append(nn.MultiheadAttention(8, 2, **options, dtype=torch.complex64).state_dict())
    assert list(states[0]) == list(states[1])
    assert all(map(torch.equal, states[0].values(), states[1].values()))


def real_twin(layer, **options):
    """Torch's layer on interleaved parts: weights are 2x2 blocks, and heads are twice as wide."""
    options.update(kdim=2 * layer.kdim, vdim=2 * layer.vdim, dtype=torch.float64)
    twin, state = torch.nn.MultiheadAttention(2 * layer.embed_dim, layer.num_heads, **options), {}
    for name, value in layer.state_dict().items():
        value = value.cdouble()
        if name.startswith(("in_proj", "q_proj")):
            value[: layer.embed_dim] *= 2**0.5
        if name.endswith("weight"):
            turn = torch.tensor([[0.0, -1], [1, 0]])
            parts = value.real.contiguous(), value.imag.contiguous()
            state[name] = torch.kron(parts[0], torch.eye(2)) + torch.kron(parts[1], turn)
        else:
            state[name] = torch.view_as_real(value).flatten(-2)
    twin.load_state_dict(state)
    return twin


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("masks", ["none", "causal", "both", "unbatched"])
@pytest.mark.parametrize("options", OPTIONS)
def test_the_layer_is_torchs_on_real_views(options, masks, need_weights):
    layer = ck.nn.MultiheadAttention(8, 2, **options)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    batch = () if masks == "unbatched" else (3,)
    inputs = [randn(*batch, *shape) for shape in [(5, 8), (7, layer.kdim), (7, layer.vdim)]]
    inputs = inputs if layer.batch_first else [x.movedim(-2, 0) for x in inputs]
    given = {"need_weights": need_weights, "average_attn_weights": masks != "both"}
    if masks in ("both", "unbatched"):
        given["attn_mask"] = torch.randn(6 if batch else 2, 5, 7).double()
        given["key_padding_mask"] = (torch.rand(*batch, 7) < 0.8).double().log()
    y, weights = layer(*inputs, **given, is_causal=masks == "causal")
    if masks == "causal":
        given["attn_mask"] = ~CAUSAL
    reals = [torch.view_as_real(x).flatten(-2).double() for x in inputs]
    expected, expected_weights = real_twin(layer, **options)(*reals, **given)
    assert_close(torch.view_as_real(y).flatten(-2), expected)
    if need_weights:
        assert_close(weights, expected_weights)


@pytest.mark.parametrize("need_weights", [True, False])
def test_a_query_with_every_key_masked_gives_zeros(need_weights):
    layer, x = ck.nn.MultiheadAttention(8, 2, batch_first=True), randn(2, 5, 8).requires_grad_()
    padding = torch.tensor([[False] * 5, [True] * 5])
    y, _ = layer(x, x, x, padding, need_weights)
    assert not y[1].any()
    assert_close(y[0], layer(x[0], x[0].clone(), x[0])[0])
    assert torch.autograd.grad(y.abs().sum(), x)[0].isfinite().all()


def test_misuse():
    layer, x = ck.nn.MultiheadAttention(8, 2), randn(5, 3, 8)
    with pytest.raises(ValueError, match="multiple of num_heads"):
        ck.nn.MultiheadAttention(8, 3)
    with pytest.raises(RuntimeError, match="one batch size"):
        layer(x, x[:, :1], x[:, :1])
    with pytest.raises(RuntimeError, match=r"must have shape \[3, 5\]"):
        layer(x, x, x, torch.zeros(5, 3))
    with pytest.raises(TypeError, match="boolean or real"):
        ck.scaled_dot_product_attention(x, x, x, randn(3, 3))
