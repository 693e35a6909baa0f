"""What a release wrote still opens and gives its values, and its interface has only grown."""

import csv
import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import cplx_kernels as ck
from bench import report
from cplx_mlp import MLP
from cplx_mlp.cli import app
from tests.released import interface, models

FILES = Path(__file__).parent / "0.1.0"
VALUES = torch.load(FILES / "values.pt")


def assert_same(found, right):
    assert_close(found, right, rtol=1e-5, atol=2e-6, check_device=False)


def test_the_interface_has_only_grown():
    now = interface.describe()
    lost = [
        (name, fact)
        for name, facts in json.loads((FILES / "interface.json").read_text()).items()
        for fact in facts
        if fact not in now.get(name, ())
    ]
    assert not lost


def test_pickled_modules(backend):
    zoo = torch.load(FILES / "modules.pt", backend, weights_only=False)
    assert_same(models.results(zoo, VALUES["x"].to(backend), models.run_zoo), VALUES["modules"])


def test_pickled_modules_have_all_that_new_ones_have():
    old, new = torch.load(FILES / "modules.pt", weights_only=False), models.zoo()
    assert repr(old) == repr(new)
    for a, b in zip(old.modules(), new.modules(), strict=True):
        assert type(a) is type(b)
        assert not [name for name in vars(b) if not hasattr(a, name)], a


def test_a_state_dict():
    zoo, state = models.zoo(), torch.load(FILES / "state_dict.pt")
    zoo.load_state_dict(state)
    assert list(zoo.state_dict()) == list(state)
    assert_same(models.results(zoo, VALUES["x"], models.run_zoo), VALUES["modules"])


@pytest.mark.parametrize("pickled", [True, False])
@pytest.mark.parametrize("name", ["Adam", "AdamW"])
def test_an_optimizer_goes_on_as_it_did(name, pickled):
    model, optimizer, state = torch.load(FILES / f"{name}.pt", weights_only=False)
    if not pickled:
        optimizer = getattr(ck.optim, name)(model.parameters())
        optimizer.load_state_dict(state)
    assert_same(models.train(model, optimizer, VALUES["x"]), VALUES[name])


@pytest.mark.skipif(
    torch.__version__ < VALUES["torch"][:4], reason="torch opens no program of a later torch"
)
@pytest.mark.parametrize("name", ["plain", "decomposed"])
def test_an_exported_program(name):
    module = torch.export.load(FILES / f"{name}.pt2").module()
    assert_same(models.results(module, VALUES["x"][1:]), VALUES["program"])


@pytest.mark.parametrize("name", ["modrelu", "double", "twin"])
def test_a_saved_mlp(name):
    mlp = MLP.load(FILES / f"{name}.safetensors")
    assert_same(models.results(mlp, VALUES["x"].real.to(mlp.layers[0].weight.dtype)), VALUES[name])


def test_a_trained_mlp_keeps_its_encoding_and_its_accuracy(capsys):
    raw, logits, labels = VALUES["run"]
    mlp = MLP.load(FILES / "run" / "model.safetensors")
    assert_same(mlp(mlp.encoding.inputs(raw, torch.complex64)), logits)
    assert mlp.encoding.labels == labels
    app(["predict", str(FILES / "run"), "--data", "quadrants"], standalone_mode=False)
    accuracy = json.loads((FILES / "run" / "metrics.json").read_text())["test_accuracy"]
    assert f"accuracy {accuracy:.4f}" in capsys.readouterr().err


def test_a_study_resumes_with_nothing_to_do(tmp_path, capsys):
    shutil.copytree(FILES / "study" / "runs", tmp_path / "runs")
    app([*models.STUDY, "--out", str(tmp_path)], standalone_mode=False)
    assert "0 runs to do, 2 already stored" in capsys.readouterr().out
    old, new = (
        list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
        for folder in (FILES / "study", tmp_path)
    )
    assert len(old) == 2
    assert all(a.items() <= b.items() for a, b in zip(old, new, strict=True))


def test_no_file_holds_a_path():
    for path in filter(Path.is_file, FILES.rglob("*")):
        parts = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                parts += map(archive.read, archive.namelist())
        assert not re.findall(rb"\.py\b|(?<![\w~.])/[a-z]{3,}/", b"\n".join(parts)), path


def test_benchmark_results(tmp_path):
    """The file is the output of that release's `bench/suite.py` on a Zen 3."""
    shutil.copy(FILES / "results.json", tmp_path)
    assert report.write(tmp_path)
    text = (tmp_path / "tables.md").read_text()
    assert re.search(r"geometric mean[ |]+([\d.]+)x", text)[1] == "1.40"
    assert "Multiply-adds in registers peak at" in text
