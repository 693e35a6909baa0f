import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from tests.pytorch.models import assert_same, batch, results, run_python, seeded_model


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


FIRST_CALL = """
import sys, torch
from tests.pytorch.models import batch, results, seeded_model
model = seeded_model()
compiled = torch.compile(model, fullgraph=True)
torch.save([results(compiled, model, batch(rows)) for rows in (7, 4, 33)], sys.argv[1])
"""


def test_inductor_as_the_very_first_call_then_with_a_changing_batch(tmp_path):
    run_python("-c", FIRST_CALL, tmp_path / "results.pt")
    model = seeded_model()
    right = [results(model, model, batch(rows)) for rows in (7, 4, 33)]
    assert_same(torch.load(tmp_path / "results.pt"), right)


def test_one_graph_of_our_ops_serves_every_batch():
    model, counter = seeded_model(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for rows, stance in ((7, "default"), (2, "fail_on_recompile"), (129, "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            assert_same(results(compiled, model, batch(rows)), results(model, model, batch(rows)))
    ours = [node for node in counter.graphs[-1].graph.nodes if "cplx_kernels" in str(node.target)]
    assert len(ours) == 5


def test_every_activation_in_training_and_inference():
    torch.manual_seed(0)
    layers = torch.nn.ModuleList(ck.nn.Linear(5, 3, activation=name) for name in ACTIVATIONS)
    x = torch.randn(19, 5, dtype=torch.complex64) / 4

    def run(x):
        return torch.cat(
            [f(x.conj())[:, :3] for layer in layers for f in (layer, layer.activation)]
        )

    compiled = torch.compile(run, backend="aot_eager", fullgraph=True)
    assert_same(results(compiled, layers, x), results(run, layers, x))
    with torch.no_grad():
        assert_same(compiled(x), run(x))


@pytest.mark.skipif(
    not hasattr(torch._functorch.config, "enable_complex_wrapper"), reason="new in torch 2.14"
)
def test_with_the_complex_wrapper():
    model = seeded_model()
    with torch._functorch.config.patch(enable_complex_wrapper=True):
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
        found = results(compiled, model, batch())
    assert_same(found, results(model, model, batch()))


@pytest.mark.skipif(
    not hasattr(torch._functorch.config, "enable_complex_wrapper"), reason="new in torch 2.14"
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_our_kernels_stay_on_under_the_complex_wrapper(layout):
    model = torch.nn.Sequential(
        ck.nn.Conv2d(3, 4, 3, activation="tanh"),
        ck.nn.BatchNorm2d(4, track_running_stats=False),
        ck.nn.MaxPool2d(2),
        ck.nn.Cardioid(),
        ck.nn.Linear(3, 2),
    )
    x = torch.randn(2, 3, 8, 8, dtype=torch.complex64).contiguous(memory_format=layout) / 4
    with torch._functorch.config.patch(enable_complex_wrapper=True):
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(
            *(results(f, model, x) for f in (compiled, model)), rtol=1e-4, atol=1e-4
        )
        with torch.profiler.profile() as profile:
            compiled(x)
    ran = {event.name.removeprefix("cplx_kernels::") for event in profile.events()}
    assert {"_convolution", "_normalize", "_max_pool", "_activate", "_product"} <= ran


def test_a_converted_model_with_dropout_loss_and_optimizer():
    def train(compile):
        torch.manual_seed(0)
        first, last = (torch.nn.Linear(5, 5, dtype=torch.complex64) for _ in range(2))
        layers = [first, ck.nn.ModReLU(5, -0.1), last, ck.nn.CReLU(), ck.nn.Dropout(0.2)]
        model = ck.convert(torch.nn.Sequential(*layers))
        optimizer, mse = ck.optim.Adam(model.parameters(), lr=0.01, eps=1e-3), ck.nn.MSELoss()
        loss = compile(lambda x: mse(model(x), x), fullgraph=True)
        step = compile(optimizer.step)
        for _ in range(2):
            loss(batch()).backward()
            step()
        return model.state_dict()

    compiled = train(lambda f, **options: torch.compile(f, backend="aot_eager", **options))
    assert_same(compiled, train(lambda f, **options: f))


def test_a_transform_inside_the_compiled_function():
    model = seeded_model()
    slope = torch.func.grad(lambda x: model(x).sum())
    compiled = torch.compile(slope, backend="aot_eager", fullgraph=True)
    assert_same(
        compiled(batch()), torch.autograd.functional.jacobian(lambda x: model(x).sum(), batch())
    )


def test_compiled_autograd_on_an_eager_graph():
    model, twin = seeded_model(), seeded_model()
    twin(batch()).sum().backward()
    loss = model(batch()).sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    assert_same([p.grad for p in model.parameters()], [p.grad for p in twin.parameters()])


def test_the_compile_cache_does_not_outlive_an_upgrade(monkeypatch):
    layer, x = ck.nn.Linear(5, 3, bias=False), batch()

    def served_from_the_cache():
        torch.compiler.reset()
        counters.clear()
        results(torch.compile(layer, fullgraph=True), layer, x)
        return bool(counters["aot_autograd"]["autograd_cache_hit"])

    assert [served_from_the_cache(), served_from_the_cache()] == [False, True]
    monkeypatch.setattr("cplx_kernels._runtime.backends.BUILD", "the digest of other sources")
    assert not served_from_the_cache()
