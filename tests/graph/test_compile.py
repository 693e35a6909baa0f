"""`ck.compile` and its back end, through Inductor. Each compilation costs seconds."""

import copy
import importlib.metadata
import warnings

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import cplx_kernels as ck
from cplx_kernels._graph import backend, notes
from cplx_kernels._graph.lower import RULES, lower
from cplx_kernels._graph.raising import raise_to_kernels
from cplx_kernels._runtime import triton
from tests.graph import programs
from tests.graph.programs import assert_same


class Pair(nn.Module):
    """Two real layers, each called on both parts, which are the halves of the channels."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.re, self.im = (nn.Conv1d(inputs, outputs, 3, padding=1) for _ in range(2))

    def forward(self, x):
        a, b = x.chunk(2, 1)
        return torch.cat([self.re(a) - self.im(b), self.im(a) + self.re(b)], 1)


class Handwritten(nn.Module):
    def __init__(self, middle=lambda layer, x: layer(x)):
        super().__init__()
        self.pair, self.norm, self.middle = Pair(3, 4), nn.BatchNorm1d(8), middle
        self.mix = nn.Parameter(torch.randn(4, 5, 2))

    def forward(self, x):
        z = torch.complex(*self.norm(self.middle(self.pair, x)).chunk(2, 1))
        z = torch.einsum("bix,io->box", z, torch.view_as_complex(self.mix))
        return torch.polar(z.abs().tanh(), z.angle())


def signal(batch=2, length=7, dtype=torch.float32):
    return torch.randn(batch, 6, length, dtype=dtype, requires_grad=True)


def assert_trains_alike(new, old, x, limit=2e-4):
    found, right = (
        [*programs.results(m, [x], [m.pair.re.weight, m.mix]), m.norm.running_var]
        for m in (new, old)
    )
    for a, b in zip(found, right, strict=True):
        assert a.dtype == b.dtype
        torch.testing.assert_close(a, b, rtol=0, atol=limit * b.abs().max().item())


@pytest.fixture
def said():
    with notes.collected() as found, torch._functorch.config.patch(enable_autograd_cache=False):
        yield found


def test_a_handwritten_model_trains_and_evaluates_at_any_size_and_keeps_its_state(said):
    old = Handwritten()
    new = copy.deepcopy(old)
    parameters = list(new.parameters())
    assert ck.compile(new, dynamic=True, fullgraph=True) is new
    assert_trains_alike(new, old, signal())
    texts = " ".join(note.text for note in said if note.rewritten)
    assert all(words in texts for words in ("4 real convolutions", "einsum", "on their parts"))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_trains_alike(new, old, signal(5, 11))
    with torch.no_grad():
        torch.testing.assert_close(new.eval()(x := signal()), old.eval()(x), rtol=1e-4, atol=1e-4)
    assert all(a is b for a, b in zip(parameters, new.parameters(), strict=True))
    assert new.state_dict().keys() == old.state_dict().keys()
    assert ck.restore(new)._compiled_call_impl is None


def test_a_graph_break_a_checkpoint_and_double_precision(said):
    def middle(layer, x):
        y = checkpoint(layer, x, use_reentrant=False)
        torch._dynamo.graph_break()
        return y

    old = Handwritten(middle).double()
    assert_trains_alike(ck.compile(copy.deepcopy(old)), old, signal(dtype=torch.double), 1e-10)
    assert any(note.rewritten and "conv" in note.text for note in said)


def test_a_buffer_that_is_updated_with_gradients_on_lasts_for_many_steps(said):
    class Tracking(Pair):
        def __init__(self):
            super().__init__(3, 4)
            self.register_buffer("mean", torch.zeros(()))

        def forward(self, x):
            y = super().forward(x)
            self.mean.lerp_(y.mean(), 0.1)
            return y - y.mean()

    old = Tracking()
    new = ck.compile(copy.deepcopy(old))
    for _ in range(3):
        x = signal()
        found, right = (
            [*programs.results(m, [x], [m.re.weight]), m.mean.detach()] for m in (new, old)
        )
        torch.testing.assert_close(found, right, rtol=1e-4, atol=1e-4)
    assert any(note.rewritten and "conv" in note.text for note in said)


def test_under_autocast_results_keep_their_dtype():
    old, x = Pair(3, 4), signal()
    new = ck.compile(copy.deepcopy(old))
    with torch.autocast("cpu"), torch.no_grad():
        torch.testing.assert_close(new(x), old(x), rtol=0.05, atol=0.05)


def test_data_parallel_training(tmp_path, said):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        old, x = nn.Sequential(Pair(3, 4), Pair(4, 2)), signal()
        new = nn.parallel.DistributedDataParallel(ck.compile(copy.deepcopy(old)))
        for model in (new, old):
            model(x).square().sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close(
        *([p.grad for p in m.parameters()] for m in (new, old)), rtol=1e-4, atol=1e-4
    )
    assert sum(note.rewritten and "conv" in note.text for note in said) == 2


def test_a_random_program_by_the_back_ends_name():
    (entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="cplx_kernels")
    assert entry.load() is backend.backend
    function = programs.program(3)
    assert_same(torch.compile(function, backend="cplx_kernels"), function, programs.inputs())


def test_with_no_compiler_the_rewritten_graph_runs_after_one_warning(monkeypatch):
    monkeypatch.setattr(backend, "_warned", set())
    old = Handwritten()
    new = ck.compile(copy.deepcopy(old), dynamic=False)
    with (
        torch._inductor.config.patch(
            {"cpp.cxx": ("no-such-compiler",), "force_disable_caches": True}
        ),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        for batch in (2, 3):
            assert_trains_alike(new, old, signal(batch))
    assert sum("runs without it" in str(warning.message) for warning in caught) == 1
    with torch.profiler.profile() as profile:
        new(signal(2))
    assert "aten::conv1d" not in {event.name for event in profile.events()}


@pytest.mark.filterwarnings("ignore:cplx_kernels. the Triton kernels cannot")
def test_cuda_tensors_pass_through_both_passes(monkeypatch):
    """Fake tensors stand in for the card, so only the graph is seen."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    monkeypatch.setattr(triton, "runs_on", triton.runs_on.__wrapped__)

    def function(x, w):
        return torch.ops.aten.linear(x, w) * x.sum(-1, True).exp()

    with FakeTensorMode():
        given = [torch.empty(n, 4, dtype=torch.cfloat, device="cuda") for n in (3, 5)]
        module = make_fx(function, pre_dispatch=True)(*given)
        for node in module.graph.nodes:
            node.meta["example_value"] = node.meta.get("val")
        assert [note.rewritten for note in raise_to_kernels(module)] == [True]
        module = make_fx(module)(*given)
    done, left = lower(module.graph, RULES)
    assert done
    assert [str(node.target) for node in left] == ["cplx_kernels._product.default"]
    assert module.graph.output_node().all_input_nodes[0].meta["val"].is_cuda


def test_the_first_zero_of_a_mask_of_bytes_is_found():
    def edges(mask):
        row = mask[..., 0].to(torch.int8)
        return row[:, 64:].argmin(1), *row[:, 64:].min(1), (1 - row[:, 64:]).argmax(1)

    mask = ((torch.arange(128) - 64).abs() < 6).view(1, 128, 1)
    found = torch.compile(edges, backend="cplx_kernels")(mask)
    torch.testing.assert_close(found, edges(mask))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="Module"):
        ck.compile(torch.tanh)
    with pytest.raises(ValueError, match="precision"):
        ck.compile(Pair(1, 1), precision="low")
    with pytest.raises(ValueError, match="unknown option 'speed'"):
        ck.compile(Pair(1, 1), options={"speed": 11})


def test_the_speed_report_checks_each_way_and_says_what_was_rewritten_and_left(monkeypatch):
    class Mine(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(4, 4, dtype=torch.cfloat))

        def forward(self, z):
            return (z @ self.weight / 9).asin()

    monkeypatch.setattr("cplx_kernels._graph.speed._SECONDS", 0)
    model = Mine()
    report = ck.speed_report(model, torch.randn(3, 4, dtype=torch.cfloat))
    assert [way.error < 1e-5 and way.seconds > 0 for way in report.ways] == [True] * 4
    assert any("matmul" in line for line in report.rewritten)
    assert any("asin" in line and "test_compile.py" in line for line in report.left)
    assert str(report).endswith(report.advice)
    assert model.weight.grad is None
    assert model._compiled_call_impl is None
