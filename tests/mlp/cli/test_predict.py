"""A model reads new samples as it read its own, or says how they differ."""

import numpy as np
import pytest
import scipy
import torch

from cplx_mlp import MLP, heads
from cplx_mlp.data import cells
from cplx_mlp.encoding import Encoding

Y = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 2, 8)) + 9 * np.eye(3, 8)[Y, None]
Z = X[:, 0] + 1j * X[:, 1]


@pytest.fixture
def train(no_pictures, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def train(path, *flags):
        result = command(
            "train", "--data", path, "--hidden", 8, "--epochs", 5, "--out", "run", *flags
        )
        assert result.status == 0
        return result

    return train


def test_another_shape_is_refused_by_name(train, refusal, command, save):
    train(save(x=X, y=Y))
    line = refusal("predict", "run", "--data", save(x=X.swapaxes(1, 2)))
    assert "samples of shape (8, 2); the model needs 16 values a sample, of shape (2, 8)" in line
    assert "1.0000" in command("predict", "run", "--data", save(x=X.reshape(90, 16), y=Y)).err


def test_the_model_remembers_where_i_and_q_are(train, refusal, command, save):
    train(save(x=X, y=Y), "--iq-axis", 1)
    expected = command("predict", "run", "--data", save(x=Z)).out
    assert command("predict", "run", "--data", save(x=X)).out == expected
    swapped = save(x=X.swapaxes(1, 2))
    assert command("predict", "run", "--data", swapped, "--iq-axis", -1).out == expected
    line = refusal("predict", "run", "--data", swapped)
    assert "(90, 8, 2), so its axis 1 does not hold I and Q" in line
    assert "complex samples of shape (8,)" in line
    scipy.io.savemat("columns.mat", {"x": Z.T})
    assert command("predict", "run", "--data", "columns.mat").out == expected


def test_magnitudes_are_refused_for_complex_samples(train, refusal, save):
    train(save(x=Z, y=Y))
    line = refusal("predict", "run", "--data", save(x=abs(Z)))
    assert "x is real; the model was trained on complex data" in line


@pytest.mark.parametrize(
    ("trained", "given"),
    [(Y.astype(str), Y), (Y, Y.astype(float).astype(str)), (Y > 0, (Y > 0).astype(str))],
)
def test_labels_match_across_types(train, command, save, trained, given):
    train(save(x=X, y=trained))
    expected = command("predict", "run", "--data", save(x=X, y=trained)).err
    assert float(expected.split()[1]) > 0.9
    assert command("predict", "run", "--data", save(x=X, y=given)).err == expected


def test_labels_that_the_model_lacks_get_a_message_and_no_accuracy(train, command, save):
    said = train(save(x=X, y=np.array(["ant", "Ant", "bee"])[Y])).err
    assert said == "warning: 'Ant' and 'ant' count as two classes\n"
    said = command("predict", "run", "--data", save(x=X, y=Y)).err
    assert "90 samples have a label that the model lacks; it knows ['Ant', 'ant', 'bee']" in said
    assert "accuracy" not in said


@pytest.mark.parametrize("header", ["kind,a,b,c", ""])
def test_columns_are_found_again(train, command, refusal, header):
    def table(name, header, *columns):
        np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")
        return name

    a, b, c = X[:, 0, :3].T
    train(table("a.csv", header, Y, a, b, c), "--y", 1)
    expected = command("predict", "run", "--data", "a.csv")
    assert expected.err == "accuracy 1.0000 on 90 samples\n"
    assert command("predict", "run", "--data", table("b.csv", "", a, b, c)).out == expected.out
    if header:
        shuffled = table("c.csv", "c,id,a,b", c, np.arange(90), a, b)
        assert command("predict", "run", "--data", shuffled).out == expected.out
        line = refusal("predict", "run", "--data", table("d.csv", "a,b,d", a, b, c))
        assert "no column 'c', which the model was trained on" in line


def test_a_file_of_splits_is_scored_on_its_test_split(train, command, save):
    path = save(X_train=X[:60], Y_train=Y[:60], X_test=X[60:], Y_test=Y[60:])
    train(path)
    assert command("predict", "run", "--data", path).err == "accuracy 1.0000 on 30 samples\n"
    assert "on 60 samples" in command("predict", "run", "--data", path, "--x", "x_train").err


def test_the_model_remembers_its_arrays(train, command, save):
    train(path := save(rx=X, kind=Y, x=-X, y=2 - Y), "--x", "rx", "--y", "kind")
    assert command("predict", "run", "--data", path).err == "accuracy 1.0000 on 90 samples\n"


def test_rows_are_written_batch_by_batch(command, save, tmp_path, monkeypatch):
    model = MLP([1, 50], output="abs2")
    model.encoding = Encoding(torch.zeros(1).double(), torch.ones(1).double(), tuple(range(50)))
    model.save(tmp_path / "model.safetensors")
    x = np.linspace(-9, 9, 3 * heads.BATCH + 1, dtype="f4")[:, None]
    y = model(torch.from_numpy(x)).argmax(1).numpy()
    sizes, classify = [], heads.classify
    monkeypatch.setattr(heads, "classify", lambda rows: sizes.append(len(rows)) or classify(rows))
    out = tmp_path / "out.csv"
    assert "1.0000" in command("predict", tmp_path, "--data", save(x=x, y=y), "--out", out).err
    assert sizes == [heads.BATCH] * 3 + [1]
    assert np.array_equal(np.loadtxt(out, delimiter=",", skiprows=1)[:, :2].T, [range(len(y)), y])


def test_a_model_reads_the_columns_that_release_0_2_0_gave_it(train, command, monkeypatch):
    """That release took pandas' row numbers for a feature, and xRe and xIm for two."""
    table = np.c_[np.arange(90), X[:, 0, :2], Y]
    np.savetxt("a.csv", table, delimiter=",", header="Unnamed: 0,xRe,xIm,y")
    with monkeypatch.context() as earlier:
        earlier.setattr(cells, "ANY_PART", cells.PART)
        assert "of 3 real values" in train("a.csv", "--x", "1,2,3").out
        expected = command("predict", "run", "--data", "a.csv")
    assert expected.status == 0
    assert command("predict", "run", "--data", "a.csv") == expected
    assert "of 1 complex value" in train("a.csv", "--overwrite").out
    assert command("predict", "run", "--data", "a.csv").err.startswith("accuracy")
