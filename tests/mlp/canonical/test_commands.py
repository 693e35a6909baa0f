import math
from pathlib import Path

import pytest

from cplx_mlp import MLP, canonical
from cplx_mlp.cli import main
from tests.mlp.canonical.networks import (
    assert_same_weights,
    encoded,
    moved,
    network,
    padded,
    reencoded,
)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """The model saved as "run/model.safetensors", among its relatives and a stranger."""
    monkeypatch.chdir(tmp_path)
    model = encoded(network("relu", output="abs2"), ("[bold]cat", "dog"))
    model.save("run/model.safetensors")
    moved(reencoded(model)).save("moved")
    moved(padded(model)).save("padded")
    encoded(network("relu", seed=1, output="abs2"), model.encoding.labels).save("stranger")
    return model


@pytest.fixture
def run(capsys):
    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, "".join(capsys.readouterr())

    return call


def test_canonicalize(model, run):
    status, text = run("canonicalize padded --out new/form")
    assert status == 0
    assert "[3, 10, 9, 2] -> [3, 5, 4, 2]" in text
    form = MLP.load("new/form")
    assert_same_weights(form, canonical.canonicalize(model))
    assert form.encoding == model.encoding


def test_merge(model, run):
    assert run("merge run moved -o merged")[0] == 0
    merged = MLP.load("merged")
    assert_same_weights(merged, model)
    assert merged.encoding == model.encoding


def test_diff_answers_with_its_status(model, run):
    assert run("diff padded moved")[0] == 0
    status, text = run("diff run stranger")
    assert status == 1
    assert text.startswith("not equivalent: hidden layer 1")

    model.layers[0].weight.data += 1e-3
    model.save("near")
    assert run("diff run near")[0] == 1
    assert run("diff run near --rtol 0.05")[0] == 0

    encoded(model, ("cat", "dog")).save("renamed")
    status, text = run("diff run renamed")
    assert status == 1
    assert "'[bold]cat'" in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("diff run absent", "absent: No such file"),
        ("diff run text", "not a saved model"),
        ("diff run tanh", "activations"),
        ("diff run nan", "non-finite"),
        ("diff run moved --rtol -1", "rtol"),
        ("canonicalize linear -o out", "no finite description"),
        ("canonicalize moved -o run", "is a folder"),
        ("merge run padded -o out", "sizes"),
        ("merge run -o out", "two or more"),
    ],
)
def test_errors_take_one_line_and_status_2(model, run, line, cause):
    Path("text").write_text("not weights")
    network("tanh").save("tanh")
    network("identity").save("linear")
    model.layers[0].weight.data[0, 0] = math.nan
    model.save("nan")
    status, text = run(line)
    assert status == 2
    assert cause in text
    assert text.count("\n") == 1
    assert not Path("out").exists()


def test_a_crash_in_diff_is_not_an_answer(model, run, monkeypatch):
    def exhausted(*models, rtol):
        raise MemoryError

    monkeypatch.setattr(canonical, "equivalent", exhausted)
    assert run("diff run moved")[0] == 2


@pytest.mark.parametrize("command", ["canonicalize run", "merge moved run"])
def test_inputs_are_never_overwritten(model, run, command):
    saved = Path("run/model.safetensors")
    before = saved.read_bytes()
    Path("soft").symlink_to(saved)
    Path("hard").hardlink_to(saved)
    for alias in (saved, saved.absolute(), "soft", "hard", f"absent/../{saved}"):
        status, text = run(f"{command} --out {alias} --overwrite")
        assert status == 2
        assert "never overwritten" in text
    assert saved.read_bytes() == before

    before = Path("stranger").read_bytes()
    assert run(f"{command} --out stranger")[0] == 2
    assert Path("stranger").read_bytes() == before
    assert run(f"{command} --out stranger --overwrite")[0] == 0
    assert canonical.equivalent(MLP.load("stranger"), model)
