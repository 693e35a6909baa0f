"""torch.func, forward mode and checkpointing, against eager reverse mode through the kernels."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from tests.pytorch.models import Everything, assert_same, batch, results, seeded_model


def test_per_sample_gradients():
    model, x = seeded_model(), batch(3)
    parameters = dict(model.named_parameters())

    def loss(parameters, row):
        return func.functional_call(model, parameters, row[None]).sum()

    found = func.vmap(func.grad(loss), in_dims=(None, 0))(parameters, x)
    for index, row in enumerate(x):
        right = torch.autograd.grad(model(row[None]).sum(), list(parameters.values()))
        assert_same([grad[index] for grad in found.values()], right)


def test_an_ensemble():
    models, x = [seeded_model(), Everything()], batch()
    parameters, _ = func.stack_module_state(models)
    found = func.vmap(lambda p: func.functional_call(models[0], p, x))(parameters)
    assert_same(found, torch.stack([model(x) for model in models]))


@pytest.mark.parametrize(
    "jacobian",
    [
        lambda f, x: func.jacrev(f)(x),
        lambda f, x: func.jacfwd(f)(x),
        lambda f, x: functional.jacobian(f, x, vectorize=True),
    ],
    ids=["jacrev", "jacfwd", "vectorized"],
)
def test_jacobians(jacobian):
    model, x = seeded_model(), batch(2)
    assert_same(jacobian(model, x), functional.jacobian(model, x))


def test_vmap_over_the_backward_of_an_eager_graph():
    x = batch(2).requires_grad_()
    y = seeded_model()(x)
    grads = torch.randn(4, *y.shape)

    def pull(grad):
        return torch.autograd.grad(y, x, grad, retain_graph=True)[0]

    assert_same(func.vmap(pull)(grads), torch.stack([pull(grad) for grad in grads]))


def test_hessian():
    model, x = seeded_model(), batch(1)
    assert_same(
        func.hessian(lambda x: model(x).sum())(x), functional.hessian(lambda x: model(x).sum(), x)
    )


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_hessian_of_every_activation(name):
    activation = ck.nn.ModReLU(bias=-0.1) if name == "modrelu" else name
    layer = ck.nn.Linear(3, 4, dtype=torch.complex128, activation=activation)
    x = 0.2 * torch.randn(2, 3, dtype=torch.float64)

    def loss(x):
        return (layer(x) + 1).abs().square().sum()

    torch.testing.assert_close(func.hessian(loss)(x), functional.hessian(loss, x))


def dual_tangent(f, x, tangent):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, tangent))).tangent


def jvp_tangent(f, x, tangent):
    return func.jvp(f, (x,), (tangent,))[1]


@pytest.mark.parametrize("push", [dual_tangent, jvp_tangent])
@pytest.mark.parametrize("name", ["x", *seeded_model().state_dict()])
def test_a_tangent_on_any_one_operand(push, name):
    model = seeded_model()
    value = {"x": batch(), **model.state_dict()}[name]
    tangent = torch.randn_like(value)

    def f(value):
        return model(value) if name == "x" else func.functional_call(model, {name: value}, batch())

    assert_same(push(f, value, tangent), functional.jvp(f, value, tangent)[1])


def test_a_second_derivative_by_forward_mode():
    def slope(f):
        return lambda s: jvp_tangent(f, s, torch.ones_like(s))

    weight, s = torch.tensor([[1 + 2j]]), torch.full((17, 1), 0.3)
    found = slope(slope(lambda s: ck.linear(s, weight, activation="tanh")))(s)
    assert_same(found, torch.full((17, 1), 8.85398 - 3.22409j))


def selective():
    return create_selective_checkpoint_contexts(
        lambda _, op, *args, **kwargs: (
            CheckpointPolicy.MUST_SAVE
            if op.namespace == "cplx_kernels"
            else CheckpointPolicy.PREFER_RECOMPUTE
        )
    )


@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": selective},
    ],
    ids=["reentrant", "plain", "selective"],
)
def test_checkpointing(options):
    grads = []
    for run in (lambda f, x: checkpoint(f, x, **options), lambda f, x: f(x)):
        model, x = seeded_model(), batch().requires_grad_()
        run(model, x).sum().backward()
        grads.append([x.grad, *(p.grad for p in model.parameters())])
    assert_same(*grads)


def test_saved_tensors_may_come_back_with_other_strides():
    model = seeded_model()
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: torch.stack([t.detach()] * 2, dim=-1), lambda t: t[..., 1]
    ):
        found = results(model, model, batch())
    assert_same(found, results(model, model, batch()))


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_modes_that_change_nothing(mode):
    model = seeded_model()
    with mode():
        found = model(batch())
    assert torch.equal(found, model(batch()))
