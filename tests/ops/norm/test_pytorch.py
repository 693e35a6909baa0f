"""The new layers under autograd, the compiler and torch's other tools."""

import copy

import pytest
import torch

import cplx_kernels as ck
from tests.ops.norm.cases import channels_last, correlated, trained, widened
from tests.oracle import assert_close, randn, widen
from tests.pytorch.models import results


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        trained(ck.nn.BatchNorm2d(4, momentum=None, activation=ck.nn.ModReLU(4, -0.1))),
        ck.nn.MaxPool2d(2),
        trained(ck.nn.GroupNorm(2, 4, whiten=False, activation="gelu")),
        ck.nn.Upsample(scale_factor=2, mode="bilinear"),
        trained(ck.nn.LayerNorm(6, activation="split_tanh")),
        ck.nn.AvgPool2d(2),
        ck.nn.Dropout2d(0.0),
        trained(ck.nn.RMSNorm((3, 3))),
        ck.nn.AdaptiveAvgPool2d(1),
    )


def assert_runs_alike(run, model, x):
    """`run` computes `model`, which a copy of it does eagerly."""
    eager = copy.deepcopy(model)
    found, right = results(run, model, x), results(eager, eager, x)
    found.update(model.named_buffers())
    for name, expected in (*right.items(), *eager.named_buffers()):
        assert_close(found[name], expected, 2e-5)


def test_compile():
    model = network()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for x in randn(2, 4, 6, 6), channels_last(randn(3, 4, 6, 6)):
        assert_runs_alike(compiled, model, x)
    torch.compiler.reset()


@pytest.mark.parametrize("training", [True, False])
def test_export(training):
    shapes = [{0: torch.export.Dim("batch", min=2)}]
    program = torch.export.export(
        network().train(training), (randn(3, 4, 6, 6),), None, dynamic_shapes=shapes
    )
    assert "cplx_kernels.normalize" in str(program.graph)
    x = randn(5, 4, 6, 6)
    assert_close(program.module()(x), network().train(training)(x))


def test_a_traced_graph_still_follows_train_and_eval():
    model = network()
    graph = torch.fx.symbolic_trace(model)
    assert model[0].num_batches_tracked == 0
    for training in True, False:
        graph.train(training)
        assert_runs_alike(graph, model.train(training), randn(3, 4, 6, 6))


def test_function_transforms():
    model, x, tangent = network().eval(), randn(3, 4, 6, 6), randn(3, 4, 6, 6)
    assert_close(torch.vmap(model)(x[:, None])[:, 0], model(x), 2e-5)
    size = lambda x: model(x).abs().sum()  # noqa: E731
    (grad,) = torch.autograd.grad(size(x.requires_grad_()), x)
    assert_close(torch.func.grad(size)(x), grad, 2e-5)
    assert_close(
        torch.func.jvp(size, (x,), (tangent,))[1], (grad.conj() * tangent).real.sum(), 1e-4
    )


LAYERS = {
    "batch": lambda: ck.nn.BatchNorm1d(2, activation=ck.nn.ModReLU(2, 0.1)),
    "evaluation": lambda: ck.nn.BatchNorm1d(2, activation="split_tanh").eval(),
    "split group": lambda: ck.nn.GroupNorm(1, 2, whiten=False, activation="abs2"),
    "layer": lambda: ck.nn.LayerNorm(4, activation="real"),
    "rms": lambda: ck.nn.RMSNorm(4),
}


@pytest.mark.parametrize("name", LAYERS)
def test_first_and_second_derivatives_in_complex128(name):
    layer = widened(trained(LAYERS[name]()))
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def function(x, *values):
        return torch.func.functional_call(layer, dict(zip(names, values, strict=True)), x)

    inputs = widen(correlated(2, 2, 4).requires_grad_()), *parameters
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)
    y = function(*inputs)
    grad = torch.randn_like(y)
    recorded = torch.autograd.grad(y, inputs, grad, create_graph=True)
    for a, b in zip(recorded, torch.autograd.grad(y, inputs, grad), strict=True):
        assert_close(a, b, 1e-12)


def test_only_the_input_and_a_few_numbers_a_channel_are_saved(kernel):
    layer, saved = ck.nn.BatchNorm2d(4, device=kernel, activation="gelu"), []
    x = randn(2, 4, 10, 10, device=kernel).requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        layer(x)
    assert saved[0].data_ptr() == x.data_ptr()
    assert sum(t.numel() for t in saved[1:]) == 4 * (6 + 4 + 1)


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_the_bits_do_not_depend_on_the_threads(layout):
    x, before, found = layout(correlated(6, 6, 70, 70)), torch.get_num_threads(), []
    layers = ck.nn.BatchNorm2d(6, activation="relu"), ck.nn.GroupNorm(2, 6), ck.nn.LayerNorm(70)
    model = torch.nn.Sequential(*layers)
    try:
        for threads in 1, 4:
            torch.set_num_threads(threads)
            found.append(results(model, model, x).values())
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *found))


def test_a_module_of_the_users_runs_after_the_norm():
    class Square(ck.nn.Activation):
        def forward(self, z):
            return z * z

    x = randn(3, 4, 5)
    for norm, size in (ck.nn.BatchNorm1d, 4), (ck.nn.LayerNorm, (4, 5)):
        assert_close(norm(size, activation=Square())(x), norm(size)(x) ** 2)


def op_arguments():
    operands = channels_last(randn(3, 4, 2, 5)), torch.randn(4, 2, 2), randn(4), -torch.rand(4)
    x, weight, bias, parameter = (operand.requires_grad_() for operand in operands)
    return [x, None, weight, bias, "modrelu", [], parameter, 2, "whiten", 1e-5]


def test_opcheck():
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    torch.library.opcheck(
        torch.ops.cplx_kernels._normalize, (*op_arguments(), True), test_utils=checks
    )


@pytest.mark.parametrize(
    ("index", "value"),
    [
        (1, torch.zeros(5, 3, 2).double()),
        (1, torch.zeros(6, 3, 2)),
        (2, torch.ones(3, 2, 2)),
        (3, randn(5)),
        (7, 3),
        (7, -1),
    ],
)
def test_the_op_refuses_what_it_would_read_out_of_bounds(index, value):
    arguments = op_arguments()
    arguments[index] = value
    with pytest.raises(RuntimeError, match="must"):
        torch.ops.cplx_kernels.normalize(*arguments)


@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 3), (2, 4, 3, 3)])
@pytest.mark.parametrize("whiten", [True, False])
def test_a_memory_format_leaves_a_layer_norm_alone(shape, whiten):
    model = torch.nn.Sequential(
        ck.nn.Conv2d(2, 2, 3), trained(ck.nn.LayerNorm(shape, whiten=whiten))
    )
    before = copy.deepcopy(model[1].state_dict())
    model.to(memory_format=torch.channels_last)
    assert model[0].weight.is_contiguous(memory_format=torch.channels_last)
    for name, value in model[1].state_dict().items():
        assert value.is_contiguous()
        assert torch.equal(value, before[name])
    assert ck.cast(model, torch.complex128)[1].weight.dtype == torch.float64


def test_update_bn_sets_the_statistics_of_our_norms_and_of_torchs():
    model = torch.nn.Sequential(
        ck.nn.BatchNorm1d(3, activation="abs"), torch.nn.BatchNorm1d(3, momentum=0.3)
    )
    model(randn(5, 3) + 9)
    batches = [correlated(20, 3) for _ in range(3)]
    ck.update_bn([(x, None) for x in batches], model.eval())
    assert not any(module.training for module in model.modules())
    assert (model[0].momentum, model[1].momentum) == (0.1, 0.3)
    pairs = torch.view_as_real(torch.stack(batches)).movedim(1, -1)
    assert_close(model[0].running_mean, torch.cat(batches).mean(0))
    assert_close(model[0].running_var, torch.vmap(torch.vmap(torch.cov))(pairs).mean(0))
    hidden = copy.deepcopy(model[0]).train()
    assert_close(model[1].running_mean, torch.cat([hidden(x) for x in batches]).mean(0))


@pytest.mark.parametrize("loader", [[], [randn(4, 3), randn(4, 5)]], ids=["empty", "wrong"])
def test_update_bn_loses_nothing_when_it_fails(loader):
    norm = ck.nn.BatchNorm1d(3)
    norm(randn(5, 3))
    before = copy.deepcopy(norm.state_dict())
    with pytest.raises((ValueError, RuntimeError), match=r"no batch|must have shape"):
        ck.update_bn(loader, norm)
    torch.testing.assert_close(norm.state_dict(), before, rtol=0, atol=0)
    assert norm.momentum == 0.1


def test_torchs_conversion_leaves_our_norms_alone():
    norm = ck.nn.BatchNorm1d(3)
    assert torch.nn.SyncBatchNorm.convert_sync_batchnorm(norm) is norm
