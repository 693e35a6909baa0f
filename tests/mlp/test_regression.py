import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from cplx_mlp import MLP, canonical, comparison, data, scores, training
from examples import power_amplifier

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(600, 3, 2)) @ [1, 1j]
TARGETS = {"complex": Z[:, :2] * (2 - 1j) + 0.3 * abs(Z[:, 2:]), "real": (Z[:, 0] * (1 + 2j)).real}
QUICK = ("--hidden", 16, "--epochs", 6)


def nmse(predicted, y):
    return 10 * np.log10((abs(predicted - y) ** 2).sum() / (abs(y) ** 2).sum())


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("flags", [(), ("--real",)])
@pytest.mark.parametrize("kind", TARGETS)
def test_predictions_come_in_the_targets_own_units(command, save, tmp_path, kind, flags):
    signal = TARGETS[kind].reshape(600, -1)
    y = 1e9 + 1e-3 * signal  # Single precision could not tell these apart.
    path = save(x=Z[:500], y=y[:500], x_test=Z[500:], y_test=y[500:])
    assert command("train", "--data", path, *QUICK, *flags, "--out", tmp_path).status == 0
    result = command("predict", tmp_path, "--data", path, "--x", "x_test")
    header, *rows = result.out.splitlines()
    assert header == {"complex": "index,y0_re,y0_im,y1_re,y1_im", "real": "index,y"}[kind]
    predicted = np.loadtxt(rows, delimiter=",")[:, 1:].copy().view(y.dtype)
    assert nmse((predicted - 1e9) * 1e3, signal[500:]) < -15
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["test_nmse_db"] == pytest.approx(nmse(predicted, y[500:]), abs=0.01)
    assert result.err == f"NMSE {metrics['test_nmse_db']:.2f} dB on 100 samples\n"
    assert metrics["validation_nmse_db"] == min(metrics["validation_nmses_db"])


@pytest.mark.parametrize("x", [Z, Z.real, Z[:, [0, 0, 1]]], ids=["complex", "real", "collinear"])
@pytest.mark.parametrize("kind", TARGETS)
def test_the_baseline_is_least_squares_with_an_intercept(save, x, kind):
    dataset = data.load(
        str(save(x=x + 5, y=TARGETS[kind] + RNG.normal(3, size=TARGETS[kind].shape)))
    )

    def design(split):
        x = split.x.numpy()
        return np.c_[x.view(float) if kind == "real" else x, np.ones(len(x))]

    weight = np.linalg.lstsq(design(dataset.train), dataset.train.y.numpy())[0]
    expected = nmse(design(dataset.test) @ weight, dataset.test.y.numpy())
    assert scores.least_squares(dataset) == pytest.approx(expected, abs=1e-6)


def test_the_task_follows_from_the_targets_unless_it_is_given(save):
    def head(y, **options):
        path = save(x=Z, y=y)
        return data.load(str(path), selection=data.Selection(**options)).encoding.head

    counts = np.arange(600.0) % 4
    assert [
        head(counts),
        head(counts + 0j),
        head(np.eye(4)[counts.astype(int)], task="classify"),
    ] == ["softmax"] * 3
    others = (
        head(counts, task="regress"),
        head(counts / 2),
        head(counts * 1j),
        head(np.c_[counts, counts]),
    )
    assert others == ("linear",) * 4


def test_targets_that_are_laid_out_as_the_samples_have_i_and_q_too(save):
    x, y = (np.stack([z.real, z.imag], 1) for z in (Z, TARGETS["complex"]))
    expected = data.load(str(save(x=Z, y=TARGETS["complex"]))).fingerprint
    assert (
        data.load(str(save(x=x, y=y)), selection=data.Selection(iq_axis=1)).fingerprint == expected
    )


@pytest.mark.parametrize(
    ("error", "power", "db"), [(1, 100, -20), (0, 0, -300), (1, 0, 300), (np.nan, 1, 300)]
)
def test_decibels_are_always_finite(error, power, db):
    assert scores.decibels(error, power) == db


@pytest.mark.parametrize("real", [False, True])
def test_canonical_forms_allow_for_the_targets_scaling(save, tmp_path, real):
    dataset = data.load(str(save(x=Z, y=TARGETS["complex"])))
    model = training.train(dataset, training.Settings((5,), real=real, epochs=1)).model
    model.save(tmp_path / "model")
    other, targets = MLP.load(tmp_path / "model"), model.encoding.targets
    assert other.encoding == model.encoding
    rescaled = replace(
        targets, shift=targets.shift - (3 + 1j) * targets.scale, scale=2 * targets.scale
    )
    other.encoding = replace(other.encoding, targets=rescaled)
    assert not canonical.equivalent(model, other)
    other.layers[-1].bias.data += torch.tensor([3, 1, 3, 1]) if real else 3 + 1j
    for parameter in other.layers[-1].parameters():
        parameter.data /= 2
    x = model.encoding.inputs(dataset.test.x, model.layers[0].weight.dtype)
    assert canonical.equivalent(model, other)
    for same in (other, canonical.merge([other, model]), canonical.canonicalize(other)):
        expected = scores.predictions(model, x)
        torch.testing.assert_close(scores.predictions(same, x), expected, atol=1e-4, rtol=0)


def test_compare_draws_and_reports_a_regression(command, save, tmp_path):
    size = ("--k", 0, "--width", 8, "--seeds", 2, "--epochs", 2)
    path = save(x=Z, y=TARGETS["complex"])
    assert "test NMSE" in command("compare", "--data", path, *size, "--out", tmp_path).out
    report = json.loads((tmp_path / "comparison.json").read_text())
    ours, twins = (report[side]["runs"] for side in ("complex", "real"))
    assert (ours[0]["sizes"], twins[0]["sizes"]) == ([3, 8, 2], [6, 8, 4])
    assert report["complex"]["best"] == min(run["test_nmse_db"] for run in ours)
    assert report["least_squares_test_nmse_db"] < -15
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")


def test_the_lower_nmse_is_the_better():
    def run(score):
        weights, settings = [{"re": 1, "im": 1}], training.Settings((), head="linear")
        return training.Run(settings, MLP([1, 1]), None, score, score, weights=weights)

    pairs = [(run(-30 + gap), run(-20)) for gap in (0, 0.1, 0.2)]
    report = comparison.summarise(pairs, 100, scores.Guess(-25, 0.5))
    assert report["verdict"] == "complex weights do better"


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    "y", [np.arange(600) % 5 > 0, 7 + RNG.normal(size=600)], ids=["classes", "values"]
)
def test_models_at_chance_are_said_not_to_have_learned(command, save, tmp_path, y):
    common = ("--data", save(x=Z, y=y), "--epochs", 1, "--batch-size", 32, "--out", tmp_path)
    assert "neither model learned" in command("compare", *common, "--k", 0, "--seeds", 2).out
    assert "did not learn" in command("train", *common).out


def test_the_amplifier_reaches_minus_30_db(command, real_data, save, tmp_path):
    folder, arrays = real_data("opendpd") / "opendpd/DPA_200MHz", {}
    for split in ("train", "val", "test"):
        arrays[f"x_{split}"], arrays[f"y_{split}"] = power_amplifier.load(folder, split, behind=9)
    assert command("train", "--data", save(**arrays), "--out", tmp_path).status == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["test_nmse_db"] < -30
    assert metrics["least_squares_test_nmse_db"] == pytest.approx(-25.6, abs=0.1)
    for name in ("learning.png", "predictions.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
