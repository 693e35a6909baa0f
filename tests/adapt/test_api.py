"""`accelerate` changes how a model is computed, and nothing else."""

import copy
import gc
import inspect
import pickle
import time
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import cplx_kernels as ck
from cplx_kernels._adapt import table
from tests.adapt.compare import assert_same, linear, ops_of, results, sample, shaken

PRODUCT = "cplx_kernels._product"


@pytest.fixture
def old(peer):
    return shaken(
        nn.Sequential(
            peer("complexPyTorch.ComplexLinear")(5, 5),
            peer("torchcvnn.CPReLU")(),
            linear(bias=False),
            peer("torchcvnn.BatchNorm1d")(5),
            peer("torchcvnn.Cardioid")(),
            linear(),
            nn.Tanh(),
        )
    )


@pytest.fixture
def new(old):
    return ck.accelerate(copy.deepcopy(old))


@pytest.fixture
def x():
    return sample(16, 5)


def identities(model):
    named = (*model.named_modules(), *model.named_parameters(), *model.named_buffers())
    return [(name, id(value)) for name, value in named]


def test_the_model_stays_what_it_is(old, x):
    old[5].weight = old[2].weight
    kinds, objects, text = list(map(type, old.modules())), identities(old), repr(old)
    state, seed = copy.deepcopy(old.state_dict()), torch.get_rng_state()
    signature = inspect.signature(old[2].forward)
    assert ck.accelerate(ck.accelerate(old)) is old
    assert torch.equal(torch.get_rng_state(), seed)
    assert_close(old.state_dict(), state, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in old.parameters())
    assert (repr(old), inspect.signature(old[2].forward)) == (text, signature)
    for module, kind in zip(old.modules(), kinds, strict=True):
        assert isinstance(module, kind)
        assert type(module) in {kind}
    assert ops_of(old, x).count(PRODUCT) == 3
    old(x)
    assert identities(old) == objects
    assert ck.restore(old) is old
    assert list(map(id, map(type, old.modules()))) == list(map(id, kinds))
    assert PRODUCT not in ops_of(old, x)


def test_the_report(old):
    old.extend([nn.Linear(2, 2), ck.nn.Linear(2, 2), nn.Bilinear(2, 2, 2, dtype=torch.complex64)])
    before = pickle.dumps(list(map(type, old.modules())))
    lines = str(ck.acceleration_report(old)).split("\n")
    assert lines[:-1] == [
        "0 (ComplexLinear): accelerated, fused with 1",
        "1 (CPReLU): accelerated",
        "2 (Linear): accelerated",
        "3 (BatchNorm1d): accelerated, fused with 4",
        "4 (Cardioid): accelerated",
        "5 (Linear): accelerated, fused with 6",
    ]
    assert lines[-1].startswith("9 (Bilinear): left alone: no adapter knows its class. By hand")
    assert pickle.dumps(list(map(type, old.modules()))) == before
    assert str(ck.acceleration_report(ck.accelerate(old))).split("\n") == lines


def test_fusion_saves_passes_and_parts_work_alone(old, new, x):
    apart = ops_of(nn.ModuleList(new)[5], x) + ops_of(new[6], x)
    assert "aten.tanh" in apart
    assert "aten.tanh" not in ops_of(new, x)
    for index in range(len(old)):
        assert_same(results(new[index], x), results(old[index], x))
        assert_same(results(new[index:], x), results(old[index:], x), 1e-4)


@pytest.mark.parametrize(
    ("kind", "early"),
    [
        ("forward_pre", False),
        ("forward", True),
        ("full_backward", False),
        ("full_backward_pre", False),
    ],
)
@pytest.mark.parametrize("name", ["0", "0.fc_r", "1", "1.act_imag", "6"])
def test_a_hook_sees_what_it_saw(old, x, name, kind, early):
    new, seen = copy.deepcopy(old), ([], [])
    for model, calls in zip((old, new), seen, strict=True):
        if model is new and not early:
            ck.accelerate(new)
        register = getattr(model.get_submodule(name), f"register_{kind}_hook")
        handle = register(lambda _, *values, calls=calls: calls.append(values))
    if early:
        ck.accelerate(new)
    assert_same(results(new, x), results(old, x), 1e-4)
    assert seen[0]
    assert_close(*seen, rtol=1e-3, atol=1e-4)
    handle.remove()
    assert ops_of(new, x) == ops_of(ck.accelerate(new), x)


def test_a_global_hook_sees_every_module(old, new, x):
    seen = []
    with nn.modules.module.register_module_forward_hook(lambda m, *_: seen.append(type(m))):
        old(x)
        count = len(seen)
        new(x)
    assert seen[count:] == seen[:count]


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_later_edits_are_followed(old, new, x):
    for model in (old, new):
        torch.manual_seed(0)
        model[0].fc_i = Doubled(5, 5)
        model[1].act_real = nn.ELU()
        model[3].eps = 0.5
        model[4] = ck.nn.ModReLU(5, -0.1)
        model[5].forward = torch.neg
        model.insert(2, ck.nn.Dropout())
    assert_same(results(new, x), results(old, x), 1e-4)


def replica(model):
    """As `DataParallel` makes them, but with every parameter doubled."""
    twin = model._replicate_for_data_parallel()
    twin._modules = {name: replica(child) for name, child in model._modules.items()}
    twin._buffers = {name: buffer.clone() for name, buffer in model._buffers.items()}
    vars(twin).update({n: None if p is None else 2 * p for n, p in model._parameters.items()})
    return twin


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_accelerated_and_has_its_own_parameters(old, new, x, clone):
    twin = clone(new)
    shaken(new)
    assert ops_of(twin, x) == ops_of(new, x)
    assert_same(results(twin, x), results(old, x), 1e-4)


def test_a_replica_uses_its_own_parameters(old, new, x):
    assert_close(replica(new)(x), replica(old)(x), rtol=1e-3, atol=1e-4)


def test_a_pickle_is_probed_again_where_the_library_may_differ(peer, monkeypatch, x):
    cls = peer("torchcvnn.Cardioid")
    saved = pickle.dumps(ck.accelerate(cls()))
    assert type(pickle.loads(saved)) is not cls
    monkeypatch.setattr(cls, "forward", lambda self, z: 2 * z)
    assert_close(pickle.loads(saved)(x), 2 * x)


def test_the_model_is_freed_without_the_garbage_collector():
    model = ck.accelerate(nn.Sequential(linear(), nn.Tanh()))
    gc.disable()
    try:
        weight = weakref.ref(model[0].weight)
        del model
        assert weight() is None
    finally:
        gc.enable()


def test_compile_makes_one_graph(old, new, x):
    compiled = torch.compile(new, fullgraph=True, backend="aot_eager")
    for training in (True, False):
        found = results(new.train(training), x, call=compiled)
        assert_same(found, results(old.train(training), x), 1e-4)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_export_tracing_and_functional_call(old, new, x):
    old.eval(), new.eval()
    right = old(x)
    assert_close(torch.export.export(new, (x,)).module()(x), right)
    assert_close(torch.fx.symbolic_trace(new[5:])(x), old[5:](x))
    assert_close(torch.jit.trace(new[4:], x)(2 * x), old[4:](2 * x))
    state = shaken(old).state_dict()
    assert_close(torch.func.functional_call(new, state, x), old(x))


def test_distributed_data_parallel(old, new, x, tmp_path):
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        nn.parallel.DistributedDataParallel(new)(x).abs().sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    old(x).abs().sum().backward()
    assert_close(*([p.grad for p in m.parameters()] for m in (new, old)), rtol=1e-3, atol=1e-3)


def test_offloading(peer, old, new, x):
    peer("accelerate.cpu_offload")(new.eval(), "cpu")
    assert_close(new(x), old.eval()(x))


def test_other_inputs_go_to_the_original(old, new, x):
    assert_close(new[2](input=x), old[2](x))
    with pytest.raises(RuntimeError, match="dtype"):
        new[2](x.real)
    with torch.autocast("cpu"):
        assert torch.equal(new[0](x), old[0](x))
    wide = [ck.cast(model, torch.complex128)[2:](x.to(torch.complex128)) for model in (new, old)]
    assert torch.equal(*wide)


@pytest.mark.parametrize(
    "mode",
    [
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
)
def test_the_callers_mode_does_not_matter(peer, mode):
    with mode():
        model = nn.Sequential(linear(), peer("complextorch.NaiveBatchNorm1d")(5), nn.Tanh())
        assert [entry.accelerated for entry in ck.acceleration_report(model)] == [True, True]


def test_precision_reaches_the_kernels(monkeypatch, x):
    asked, plain = [], ck.linear
    monkeypatch.setattr(
        "cplx_kernels._adapt.stages.products.linear",
        lambda *a, precision: asked.append(precision) or plain(*a),
    )
    model = ck.accelerate(nn.Sequential(linear(), nn.Tanh(), linear()), precision="medium")
    model = pickle.loads(pickle.dumps(model))
    asked.clear()
    model(x)
    assert asked == ["medium", "medium"]


def biased_covariance(points, centered):
    return points.mT @ points / points.shape[1]


@pytest.mark.parametrize(
    ("name", "target", "patch", "fault"),
    [
        ("BatchNorm2d", "batchnorm.batch_cov", biased_covariance, "the output"),
        ("Cardioid", "activation.Cardioid.forward", None, "the gradient of the input"),
        ("BatchNorm2d", "batchnorm._BatchNormNd.forward", None, "num_batches_tracked"),
    ],
)
def test_another_release_is_left_alone(peer, monkeypatch, name, target, patch, fault):
    module = peer(f"torchcvnn.{name}")(*[3] * ("Norm" in name))
    known = type(module).forward

    def forward(self, z):
        if hasattr(self, "num_batches_tracked"):
            self.num_batches_tracked += 1
            return known(self, z)
        return z + (known(self, z) - z).detach()

    monkeypatch.setattr(f"torchcvnn.nn.modules.{target}", patch or forward)
    (entry,) = ck.acceleration_report(module)
    assert not entry.accelerated
    assert f"disagrees with its own forward: {fault}" in entry.reason


class Backwards(nn.Sequential):
    def __iter__(self):
        return reversed(self._modules.values())


def test_a_subclass_that_computes_something_else_is_left_alone(x):
    old = Backwards(linear(), nn.Tanh(), Doubled(5, 5, dtype=torch.complex64))
    assert "Doubled has a forward of its own" in ck.acceleration_report(old)[1].reason
    assert_same(results(ck.accelerate(copy.deepcopy(old)), x), results(old, x))


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(sample(5, 5))

    def forward(self, x, gain=1):
        return gain * (x @ self.w)


def faster(module, x, gain=1):
    return gain * ck.matmul(x, module.w) if x.dim() == 2 else NotImplemented


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(table, "_ADAPTERS", dict(table._ADAPTERS))
    return lambda cls, forward: ck.register_adapter(cls, forward, probe=lambda m: (sample(3, 5), 2))


@pytest.mark.parametrize("cls", [Mixer, f"{__name__}.Mixer"])
def test_a_users_adapter(register, cls, x):
    register(cls, faster)
    old = Mixer()
    new = ck.accelerate(copy.deepcopy(old))
    assert_close(new(x, gain=3), old(x, 3))
    assert PRODUCT in ops_of(new, x)
    assert PRODUCT not in ops_of(new, x[None])


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda m, x, gain: faster(m, x), "the output moves by"),
        (lambda m, x, gain: gain * x @ m.w.detach(), "the gradient of w is missing"),
        (lambda m, x, gain: time.sleep(0.02) or faster(m, x, gain), "would be slower"),
        (lambda m, x, gain: m.weight, "raised AttributeError"),
    ],
)
def test_a_users_adapter_is_checked(register, forward, reason):
    register(Mixer, forward)
    assert reason in ck.acceleration_report(Mixer())[0].reason
    assert "register_adapter" not in ck.acceleration_report(Mixer())[0].advice
    with pytest.warns(UserWarning, match=reason):
        assert type(ck.accelerate(Mixer())) is Mixer


def test_a_users_adapter_for_a_container_is_checked_too(register):
    register(Backwards, lambda m, x, gain: x)
    (entry, *_) = ck.acceleration_report(Backwards(linear()))
    assert (entry.type, entry.accelerated) == ("Backwards", False)


class Pairwise(Mixer):
    def forward(self, parts, gain=1):
        y = gain * (torch.complex(*parts) @ self.w)
        return y.real, {"imag": y.imag, "rows": len(y), "mask": None}


def pairwise(module, parts, gain=1, *, imag=1):
    y = gain * ck.matmul(torch.complex(*parts), module.w)
    return y.real, {"imag": imag * y.imag, "rows": len(y), "mask": None}


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (pairwise, ""),
        (lambda *a: pairwise(*a, imag=-1), "the output[1]['imag'] moves by"),
        (lambda *a: list(pairwise(*a)), "the output's form is ["),
        (lambda m, parts: pairwise(m, [parts[0], parts[1].detach()]), "the input[1] is missing"),
    ],
)
def test_a_users_adapter_may_take_a_list_and_return_a_tuple(register, x, forward, reason):
    ck.register_adapter(Pairwise, forward, probe=lambda m: list(torch.randn(2, 3, 5)))
    old, parts = Pairwise(), [x.real, x.imag]
    (entry,) = ck.acceleration_report(old)
    assert (entry.accelerated, reason in entry.reason) == (not reason, True), entry
    if not reason:
        new = ck.accelerate(copy.deepcopy(old))
        assert_close(new(parts, gain=2), old(parts, 2))
        assert PRODUCT in ops_of(new, parts)


class ByHand(nn.Module):
    def __init__(self, *names):
        super().__init__()
        for name in names:
            self.add_module(name, nn.Linear(5, 5))


@pytest.mark.parametrize("names", [("conv_re", "conv_im"), ("real", "imag"), ("fc_r1", "fc_i1")])
def test_the_report_finds_a_complex_layer_made_of_real_ones(names):
    (entry,) = ck.acceleration_report(nn.Sequential(ByHand(*names), ByHand("pre", "pim")))
    assert (entry.name, entry.accelerated) == ("0", False)
    assert str(entry).endswith("try ck.compile")


def test_a_model_in_which_nothing_is_found_is_told_so():
    model = nn.Sequential(ByHand("a", "b"), ck.nn.CReLU())
    assert not ck.acceleration_report(model)
    said = r"need no acceleration: CReLU\.\n.*: Sequential, ByHand, Linear\. .*try ck\.compile"
    with pytest.warns(UserWarning, match=said):
        ck.accelerate(model)


def test_misuse():
    for function in (ck.accelerate, ck.restore, ck.acceleration_report):
        with pytest.raises(TypeError, match="OrderedDict"):
            function(linear().state_dict())
    with pytest.raises(ValueError, match="precision"):
        ck.accelerate(linear(), precision="low")
    with pytest.raises(TypeError, match="subclass of torch"):
        ck.register_adapter(Mixer(), faster, probe=print)
    with pytest.raises(ValueError, match="full name"):
        ck.register_adapter("Mixer", faster, probe=print)
    with pytest.raises(TypeError, match="probe must be a function"):
        ck.register_adapter(Mixer, faster, probe=sample(2))
