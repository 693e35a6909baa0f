"""What a release wrote still opens and gives its values, and its interface has only grown."""

import csv
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import cplx_kernels as ck
from bench import report
from cplx_mlp import MLP
from cplx_mlp.cli import app
from tests.released import interface, models, models_0_2

RELEASES = {name: Path(__file__).parent / name for name in ("0.1.0", "0.2.0")}
OPENS_PROGRAMS = pytest.mark.skipif(
    torch.__version__ < "2.14", reason="torch opens no program of a later torch"
)


@pytest.fixture(params=RELEASES)
def files(request):
    return RELEASES[request.param]


@pytest.fixture
def values(files):
    return torch.load(files / "values.pt")


since_0_2 = pytest.mark.parametrize("files", list(RELEASES)[1:], indirect=True)


def assert_same(found, right):
    assert_close(found, right, rtol=1e-5, atol=2e-6, check_device=False)


def test_the_interface_has_only_grown(files):
    now = interface.describe()
    lost = [
        (name, fact)
        for name, facts in json.loads((files / "interface.json").read_text()).items()
        for fact in facts
        if not interface.keeps(name, fact, now.get(name, ()))
    ]
    assert not lost


@pytest.mark.parametrize(
    ("now", "kept"),
    [
        ("(Tensor x, int n=1) -> Tensor", True),
        ("(Tensor x, int n=1, bool more=False) -> Tensor", True),
        ("(Tensor x, int n=1, *, bool more) -> Tensor", False),
        ("(Tensor x, int n=2) -> Tensor", False),
        ("(Tensor y, int n=1) -> Tensor", False),
        ("(Tensor x) -> Tensor", False),
        ("(Tensor x, int n=1) -> (Tensor, Tensor)", False),
    ],
)
def test_a_schema_may_gain_only_defaulted_arguments(now, kept):
    name = "cplx_kernels::op"
    assert interface.keeps(name, f"{name}(Tensor x, int n=1) -> Tensor", [name + now]) == kept


def test_pickled_modules(files, values, backend):
    zoo = torch.load(files / "modules.pt", backend, weights_only=False)
    assert_same(models.results(zoo, values["x"].to(backend), models.run_zoo), values["modules"])


def test_pickled_modules_have_all_that_new_ones_have(files):
    old, new = torch.load(files / "modules.pt", weights_only=False), models.zoo()
    assert repr(old) == repr(new)
    for a, b in zip(old.modules(), new.modules(), strict=True):
        assert type(a) is type(b)
        assert not [name for name in vars(b) if not hasattr(a, name)], a


def test_a_state_dict(files, values):
    zoo, state = models.zoo(), torch.load(files / "state_dict.pt")
    zoo.load_state_dict(state)
    assert list(zoo.state_dict()) == list(state)
    assert_same(models.results(zoo, values["x"], models.run_zoo), values["modules"])


@pytest.mark.parametrize("pickled", [True, False])
@pytest.mark.parametrize("name", ["Adam", "AdamW"])
def test_an_optimizer_goes_on_as_it_did(files, values, name, pickled):
    model, optimizer, state = torch.load(files / f"{name}.pt", weights_only=False)
    if not pickled:
        optimizer = getattr(ck.optim, name)(model.parameters())
        optimizer.load_state_dict(state)
    assert_same(models.train(model, optimizer, values["x"]), values[name])


@OPENS_PROGRAMS
@pytest.mark.parametrize("name", ["plain", "decomposed"])
def test_an_exported_program(files, values, name):
    module = torch.export.load(files / f"{name}.pt2").module()
    assert_same(models.results(module, values["x"][1:]), values["program"])


@pytest.mark.parametrize("name", ["modrelu", "double", "twin"])
def test_a_saved_mlp(files, values, name):
    mlp = MLP.load(files / f"{name}.safetensors")
    assert_same(models.results(mlp, values["x"].real.to(mlp.layers[0].weight.dtype)), values[name])


def test_a_trained_mlp_keeps_its_encoding_and_its_accuracy(files, values, capsys):
    raw, logits, labels = values["run"]
    mlp = MLP.load(files / "run" / "model.safetensors")
    assert_same(mlp(mlp.encoding.inputs(raw, torch.complex64)), logits)
    assert mlp.encoding.labels == labels
    app(["predict", str(files / "run"), "--data", "quadrants"], standalone_mode=False)
    accuracy = json.loads((files / "run" / "metrics.json").read_text())["test_accuracy"]
    assert f"accuracy {accuracy:.4f}" in capsys.readouterr().err


def test_a_study_resumes_with_nothing_to_do(files, tmp_path, capsys):
    shutil.copytree(files / "study" / "runs", tmp_path / "runs")
    app([*models.STUDY, "--out", str(tmp_path)], standalone_mode=False)
    assert "0 runs to do, 2 already stored" in capsys.readouterr().out
    old, new = (
        list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
        for folder in (files / "study", tmp_path)
    )
    assert len(old) == 2
    assert all(a.items() <= b.items() for a, b in zip(old, new, strict=True))


@since_0_2
@pytest.mark.parametrize("pickled", [True, False])
def test_convolutions_norms_pools_and_attention(files, values, pickled, backend):
    model, new = models_0_2.AllLayers(), models_0_2.AllLayers()
    if pickled:
        model.layers, model.attention = torch.load(files / "layers.pt", weights_only=False)
    else:
        model.load_state_dict(torch.load(files / "layers_state_dict.pt"))
    assert repr(model) == repr(new)
    for a, b in zip(model.modules(), new.modules(), strict=True):
        assert not [name for name in vars(b) if not hasattr(a, name)], a
    model, x = model.to(backend), values["x"].to(backend)
    assert_same(models.results(model, x, models_0_2.run_all), values["layers in training"])
    found = models.results(model.eval(), x[1:], models_0_2.run_all)
    assert_same(found, values["layers in evaluation"])


@since_0_2
@OPENS_PROGRAMS
@pytest.mark.parametrize("name", ["plain", "decomposed"])
def test_an_exported_program_of_those(files, values, name):
    module = torch.export.load(files / f"layers_{name}.pt2").module()
    found = models.results(module, values["x"][1:], models_0_2.run_all)
    assert_same(found, values["layers in evaluation"])


@since_0_2
def test_an_accelerated_model(files, values):
    model = torch.load(files / "accelerated.pt", weights_only=False)
    assert_same(models.results(model, values["x"]), values["accelerated"])
    with torch.profiler.profile() as profile:
        model(values["x"])
    assert {"cplx_kernels::_convolution", "cplx_kernels::_product"} <= {
        event.name for event in profile.events()
    }
    assert type(ck.restore(model)[0]) is torch.nn.Conv1d


@since_0_2
def test_a_model_traced_by_fx(files, values):
    model = torch.load(files / "traced.pt", weights_only=False)
    assert_same(models.results(model, values["x"]), values["traced"])


@since_0_2
def test_pickled_functions(files):
    functions = torch.load(files / "functions.pt", weights_only=False)
    assert len(functions) > 30
    assert functions.items() <= models_0_2.functions().items()


@since_0_2
def test_a_regression_model_predicts_in_its_targets_units(files, values, tmp_path, capsys):
    raw, predicted = values["regression"]
    np.save(tmp_path / "x.npy", raw)
    run = str(files / "regression")
    app(["predict", run, "--data", str(tmp_path / "x.npy")], standalone_mode=False)
    rows = capsys.readouterr().out.splitlines()[1:]
    assert_same(torch.tensor(np.loadtxt(rows, delimiter=",")), predicted)


@since_0_2
def test_a_comparison_still_holds_all_that_it_held(files, tmp_path):
    def keys(value):
        found = value.items() if isinstance(value, dict) else ()
        return {(key, *rest) for key, item in found for rest in {(), *keys(item)}}

    app([*models_0_2.COMPARE, "--out", str(tmp_path)], standalone_mode=False)
    old, new = (
        json.loads((folder / "comparison.json").read_text())
        for folder in (files / "regression", tmp_path)
    )
    assert keys(old) <= keys(new)


def test_no_file_holds_a_path(files):
    for path in filter(Path.is_file, files.rglob("*")):
        parts = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                parts += map(archive.read, archive.namelist())
        assert not re.findall(rb"\.py\b|(?<![\w~.])/[a-z]{3,}/", b"\n".join(parts)), path


def test_benchmark_results(tmp_path):
    """The file is the output of that release's `bench/suite.py` on a Zen 3."""
    shutil.copy(RELEASES["0.1.0"] / "results.json", tmp_path)
    assert report.write(tmp_path)
    text = (tmp_path / "tables.md").read_text()
    assert re.search(r"geometric mean[ |]+([\d.]+)x", text)[1] == "1.40"
    assert "Multiply-adds in registers peak at" in text
