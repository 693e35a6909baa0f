import csv
import io
import json

import numpy as np
import pytest
import torch
from scipy import stats

import cplx_kernels as ck
from cplx_mlp import MLP, capacity, comparison
from cplx_mlp.training import Run, Settings


def read_json(path):
    return json.loads(path.read_text())


def test_default_run_beats_the_paper_on_quadrants(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/train-1").mkdir(parents=True)
    assert command("train").status == 0
    metrics = read_json(tmp_path / "runs/train-2/metrics.json")
    assert metrics["test_accuracy"] >= 0.908
    assert metrics["real_parameters"] == 2 * (26 * 32 + 33 * 64 + 65 * 32 + 33 * 5)
    assert MLP.load(tmp_path / "runs/train-2/model.safetensors").sizes == [25, 32, 64, 32, 5]


def test_mnist(command, real_data, tmp_path):
    source = ("--data", "mnist", "--data-dir", real_data("mnist"), "--device", "cpu")
    model = ("--hidden", "32,64,32", "--activation", "relu", "--epochs", 5, "--seed", 0)
    assert command("train", *source, *model, "--out", tmp_path).status == 0
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["test_accuracy"] >= 0.96
    assert metrics["backend"] == ck.backend_for(torch.ones(1, dtype=torch.complex64))
    report = command("predict", tmp_path, *source).err
    assert report == f"accuracy {metrics['test_accuracy']:.4f} on 10,000 samples\n"


@pytest.mark.parametrize("flags", [(), ("--real",), ("--head", "sigmoid")])
@pytest.mark.parametrize("unit", [1e3, 1e-3j])
def test_predict_scales_inputs_and_names_labels(command, save, blobs, tmp_path, flags, unit):
    x, y = blobs
    x = x.astype(float) * unit + 1e6
    names = np.array(["=1+1", '[red]a,"b"\r\n:cat:', "-1"])
    assert command("train", "--data", save(x=x, y=names[y]), *flags, "--out", tmp_path).status == 0
    result = command("predict", tmp_path / "model.safetensors", "--data", save("new.npz", x=x[:3]))
    header, *rows = csv.reader(io.StringIO(result.out))
    assert header == ["index", "label", "probability"]
    assert [row[:2] for row in rows] == [["0", "'=1+1"], ["1", names[1]], ["2", "-1"]]
    assert all(0.8 < float(row[2]) <= 1 for row in rows)


@pytest.fixture
def trained(command, save, blobs, tmp_path):
    path = save(x=blobs[0], y=blobs[1])
    command("train", "--data", path, "--epochs", 1, "--out", tmp_path / "run")
    return tmp_path / "run"


def test_predict_leaves_an_overflowing_sample_blank(command, trained, save, blobs, tmp_path):
    path = save(x_test=blobs[0][:2] * [[1], [1e30]], y_test=[0, 1])
    out = tmp_path / "labels.csv"
    result = command("predict", trained, "--data", path, "--array", "x_test", "--out", out)
    assert out.read_text().splitlines()[2] == "1,,"
    assert "1 samples overflow" in result.err
    assert "accuracy 0.5000" in result.err


def test_predict_refuses_what_does_not_fit(refusal, trained, save, blobs, tmp_path):
    x, _ = blobs
    assert "needs 6 values" in refusal("predict", trained, "--data", save(x=x[:, :5]))
    assert "trained on real data" in refusal("predict", trained, "--data", save(x=x * 1j))
    path = save(x=x)
    assert "exists" in refusal("predict", trained, "--data", path, "--out", path)
    assert "No such file" in refusal("predict", tmp_path / "absent", "--data", path)
    MLP([6, 3]).save(tmp_path / "bare")
    assert "no input scaling" in refusal("predict", tmp_path / "bare", "--data", path)


def test_an_earlier_model_is_replaced_only_on_request_and_success(command, refusal, trained):
    def files():
        return {path.name: path.read_bytes() for path in trained.iterdir()}

    before = files()
    assert "--overwrite" in refusal("train", "--out", trained)
    assert command("train", "--rate-scale", 1e30, "--out", trained, "--overwrite").status == 1
    assert files() == before
    assert command("train", "--epochs", 1, "--out", trained, "--overwrite").status == 0
    assert read_json(trained / "metrics.json")["data"] == "quadrants"


def test_a_non_finite_run_says_where_and_saves_no_model(command, tmp_path):
    result = command("train", "--rate-scale", 1e30, "--out", tmp_path)
    assert result.status == 1
    assert "the output of layer 2 of 4, at epoch 1, batch 2" in result.err
    assert read_json(tmp_path / "metrics.json")["test_accuracy"] is None
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("train --data minst", "unknown data 'minst'"),
        ("train --data [b]absent.npz", "[b]absent.npz: No such file"),
        ("train --hidden 32,x", "--hidden is '32,x'"),
        ("train --hidden 0", "--hidden is '0'"),
        (
            "train --hidden 9000000,9000000",
            "[25, 9000000, 9000000, 5] takes at least 3,017,495 GiB",
        ),
        ("compare --width 9000000", "narrower hidden layers"),
        ("train --activation rleu", "unknown activation 'rleu'"),
        ("train --device gpu", "--device gpu cannot be used"),
        ("train --device cuda:99", "--device cuda:99 cannot be used"),
        ("train --device meta", "--device meta cannot be used"),
        ("train --rate-scale nan", "--rate-scale is nan"),
        ("train --out file/run", "not a writable folder"),
        ("compare --k 3", "k is 3"),
        ("compare --width 8 --budget 100", "give one"),
        ("study --experiment 3", "the experiments are 1 and 2"),
        ("study --data quadrants --k 1", "k is 1"),
        ("study --activation ,", "at least one value"),
    ],
)
def test_bad_options_get_one_line(refusal, tmp_path, monkeypatch, args, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert cause in refusal(*args.split())
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_compare_finds_a_task_that_gains(command, save, tmp_path):
    """A complex linear model can read a modulus, and a real one cannot."""
    x = np.random.default_rng(0).normal(size=(1000, 2, 2)) @ [1, 1j]
    path = save("[b]$\\x$.npz", x=x, y=abs(x[:, 0]) > abs(x[:, 1]))
    model = ("--activation", "identity", "--k", 0, "--width", 8, "--epochs", 8, "--seeds", 3)
    result = command("compare", "--data", path, *model, "--out", tmp_path)
    assert "complex weights do better" in result.out
    report = read_json(tmp_path / "comparison.json")
    ours, twins = (report[side]["runs"] for side in ("complex", "real"))
    assert ours[0]["sizes"] == capacity.matched_sizes(2, 2, 0, 8, complex_input=True)
    assert twins[0]["sizes"] == [4, 8, 2]
    test = stats.ttest_rel(*([run["test_accuracy"] for run in side] for side in (ours, twins)))
    assert report["interval"] == pytest.approx(list(test.confidence_interval(0.95)))
    assert len(ours[0]["weights"]) == 9
    assert (tmp_path / "weights.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("ours", "twins", "verdict"),
    [
        ([0.5, 0.6, 0.55], [0.9, 0.92, 0.9], "real weights do better"),
        ([0.8, 0.9, 0.7], [0.7, 0.9, 0.75], "no clear difference"),
        ([0.91, 0.91, 0.91], [0.9, 0.9, 0.9], "no clear difference"),
        ([0.9, None, None], [0.5, 0.5, 0.5], "no verdict"),
    ],
)
def test_verdict(ours, twins, verdict):
    def run(score):
        weights = [{"re": 1, "im": 1, "abs": 2}]
        failure = None if score else "non-finite"
        return Run(Settings(()), MLP([1, 2]), failure, score, score, weights=weights)

    pairs = [(run(a), run(b)) for a, b in zip(ours, twins, strict=True)]
    report = comparison.summarise(pairs, test_samples=100)
    assert report["verdict"].startswith(verdict)
    assert report["complex"]["failed"] == ours.count(None)
