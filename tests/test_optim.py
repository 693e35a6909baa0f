import copy
import pickle
import weakref

import pytest
import torch
from torch.testing import assert_close

from cplx_kernels import optim

PAIRS = [(optim.Adam, torch.optim.Adam), (optim.AdamW, torch.optim.AdamW)]


def parameters():
    torch.manual_seed(0)
    values = [
        torch.randn(5, 19, dtype=torch.complex64),
        torch.randn(19, 3, dtype=torch.complex64).t(),
        torch.randn(3, dtype=torch.complex128),
        torch.randn((), dtype=torch.complex64),
        torch.randn(0, 2, dtype=torch.complex64),
        torch.randn(7),
    ]
    return [torch.nn.Parameter(value) for value in values]


def train(optimizer, steps=3, edit=lambda grad: grad):
    """Steps on seeded gradients, and returns the parameters."""
    params = [p for group in optimizer.param_groups for p in group["params"]]
    generator = torch.Generator().manual_seed(1)
    for _ in range(steps):
        for p in params:
            p.grad = edit(torch.randn(p.shape, dtype=p.dtype, generator=generator))
        optimizer.step()
    return params


def assert_same(ours, theirs):
    assert_close(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_decay": 0.3, "betas": (0.5, 0.8), "eps": 0.1},
        {"amsgrad": True, "betas": (0.9, 0.1)},
        {"maximize": True},
        {"lr": torch.tensor(0.05)},
        {"betas": (torch.tensor(0.5), torch.tensor(0.8))},
        {"foreach": True},
        {"fused": False},
    ],
)
def test_matches_torch_in_values_and_state_dict(ours, theirs, options):
    a, b = (kind(parameters(), **{"lr": 0.1, **options}) for kind in (ours, theirs))
    assert_same(train(a), train(b))
    assert_same(a.state_dict()["state"], b.state_dict()["state"])
    assert a.state_dict()["param_groups"] == b.state_dict()["param_groups"]


@pytest.mark.parametrize(
    ("options", "fused"), [({}, True), ({"fused": True}, True), ({"fused": False}, False)]
)
def test_runs_the_fused_kernel(monkeypatch, options, fused):
    launches, kernel = [], torch._fused_adam_
    monkeypatch.setattr(torch, "_fused_adam_", lambda *a, **k: launches.append(kernel(*a, **k)))
    train(optim.Adam(parameters(), **options), steps=1)
    assert len(launches) == (2 if fused else 0)  # one for float32, one for float64


@pytest.mark.parametrize(("first", "second"), [PAIRS[1], PAIRS[1][::-1], (optim.AdamW,) * 2])
def test_checkpoints_pass_both_ways(first, second):
    old, new = first(parameters(), lr=0.1), second(parameters())
    train(new, steps=1)
    for p, trained in zip(new.param_groups[0]["params"], train(old), strict=True):
        p.detach().copy_(trained.detach())
    new.load_state_dict(copy.deepcopy(old.state_dict()))
    assert_same(train(new), train(old))


def replace_data(optimizer, p):
    p.data = p.data.clone()


def transpose_memory(optimizer, p):
    p.data = p.data.t().contiguous().t()


def replace_state(optimizer, p):
    optimizer.state[p]["exp_avg"] = torch.ones_like(p)


def move_state(optimizer, p):
    for value in optimizer.state[p].values():
        value.data = value.data.clone()


def clear_state(optimizer, p):
    optimizer.state.clear()


def add_group(optimizer, p):
    optimizer.add_param_group({"params": parameters()[:1], "lr": 0.5})


def schedule(optimizer, p):
    optimizer.param_groups[0]["lr"] = 0.7


@pytest.mark.parametrize(
    "change",
    [replace_data, transpose_memory, replace_state, move_state, clear_state, add_group, schedule],
)
def test_follows_changes_between_steps(change):
    results = []
    for kind in PAIRS[0]:
        optimizer = kind(parameters(), lr=0.1)
        change(optimizer, train(optimizer)[0])
        results.append((train(optimizer), optimizer.state_dict()["state"]))
    assert_same(*results)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_its_own_parameters(clone):
    optimizer = optim.AdamW(parameters(), lr=0.1)
    train(optimizer)
    twin = clone(optimizer)
    assert_same(train(twin), train(optimizer))


def test_lazily_conjugated_gradients():
    ours = train(optim.Adam(parameters(), lr=0.1), edit=torch.conj)
    assert_same(ours, train(torch.optim.Adam(parameters(), lr=0.1), edit=torch.conj_physical))


def test_a_strided_parameter_leaves_its_neighbours_alone():
    bases = [torch.ones(4, 6, dtype=torch.complex64) for _ in range(2)]
    for kind, base in zip(PAIRS[0], bases, strict=True):
        train(kind([torch.nn.Parameter(base[:, ::2])], lr=0.1))
    assert_same(*bases)
    assert (bases[0][:, 1::2] == 1).all()


@pytest.mark.parametrize("options", [{}, {"fused": False}])
def test_hooks_and_closure_run_once_and_idle_parameters_stay(options):
    torch.optim.Adam(parameters())  # from now on torch's own step runs hooks too
    params, calls = parameters(), []
    optimizer = optim.Adam(params, **options)
    optimizer.register_step_post_hook(lambda *_: calls.append("hook"))

    def closure():
        calls.append("closure")
        params[0].abs().sum().backward()
        return 3.0

    assert optimizer.step(closure) == 3.0
    assert calls == ["closure", "hook"]
    assert len(optimizer.state) == 1
    assert torch.equal(params[1], parameters()[1])


def test_autograd_notices_a_step_before_backward():
    params = parameters()
    loss = params[0].abs().sum()
    train(optim.Adam(params), steps=1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_state_of_another_dtype_is_refused():
    optimizer = optim.Adam(parameters())
    p = train(optimizer)[0]
    p.data = p.data.to(torch.complex128)
    with pytest.raises(RuntimeError, match="make the optimizer anew"):
        train(optimizer)


@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize("steps_before", [0, 1])
@pytest.mark.parametrize("index", [0, 5])
def test_a_gradient_that_no_longer_fits_is_an_error(index, steps_before, fused):
    p = parameters()[index]
    optimizer = optim.Adam([p], fused=fused)
    train(optimizer, steps_before)
    p.grad = torch.ones_like(p)
    p.data = torch.cat([p.data] * 100)
    with pytest.raises(RuntimeError, match="size"):
        optimizer.step()


@pytest.mark.parametrize("index", [0, 5])
@pytest.mark.parametrize("part", ["parameter", "gradient", "exp_avg", "step"])
def test_freed_memory_is_an_error(index, part):
    optimizer = optim.Adam([parameters()[index]])
    (p,) = train(optimizer)
    {"parameter": p, "gradient": p.grad, **optimizer.state[p]}[part].untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match=f"{part} of shape"):
        optimizer.step()


@pytest.mark.parametrize("kind", PAIRS[0])
def test_a_replaced_parameter_is_freed(kind):
    optimizer, storages = kind(parameters()[:1]), []
    for _ in range(5):
        optimizer.state.clear()
        optimizer.param_groups[0]["params"] = parameters()[:1]
        storages.append(weakref.ref(train(optimizer, steps=1)[0].untyped_storage()))
    assert [storage() is None for storage in storages] == [True] * 4 + [False]


def twice():
    return parameters()[:1] * 2 + parameters()[1:]


def strided():
    return [torch.nn.Parameter(torch.ones(4, 6, dtype=torch.complex64)[:, ::2]), *parameters()]


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize("make", [twice, strided])
@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_what_the_fused_kernel_cannot_take_gets_torchs_result(ours, theirs, make, fused):
    optimizer = ours(make(), lr=0.1, fused=fused)
    assert_same(train(optimizer), train(theirs(make(), lr=0.1)))
    assert optimizer.param_groups[0]["fused"] is fused
