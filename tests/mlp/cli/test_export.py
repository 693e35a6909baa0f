"""An exported model gives, from raw samples, what the saved one does."""

import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch

from cplx_mlp import MLP, heads

RANDOM = np.random.default_rng(0)
NUMBERS = np.arange(90) % 3
FIELD = (RANDOM.normal(size=(90, 2, 4)) + 3 * np.eye(3, 4)[NUMBERS, None]).astype("float32")
SIGNAL = (FIELD[:, 0] + 1j * FIELD[:, 1]).astype("complex64")
NAMES = np.array(["=qpsk", "größe", "b"])[NUMBERS]
CASES = {
    "complex classes": (SIGNAL, NAMES, []),
    "real samples on a large offset": (FIELD + 1e6, NUMBERS, ["--head", "sigmoid"]),
    "complex targets": (SIGNAL, SIGNAL[:, :2] ** 2 + 50, []),
    "the twin's complex targets": (SIGNAL, SIGNAL[:, :2] ** 2 + 50, ["--real"]),
}


@pytest.fixture
def trained(no_pictures, command, save, tmp_path):
    def trained(x, y, flags):
        options = "--hidden", 8, "--epochs", 2, "--out", tmp_path / "run", *flags
        assert command("train", "--data", save(x=x, y=y), *options).status == 0
        return tmp_path / "run"

    return trained


def pairs(x):
    return torch.view_as_real(x) if x.is_complex() else x


@pytest.mark.parametrize("case", CASES)
def test_onnxruntime_gives_what_the_model_does(case, trained, command):
    run, x = trained(*CASES[case]), torch.from_numpy(CASES[case][0][:7])
    assert command("export", run).status == 0
    model = MLP.load(run / "model.safetensors")
    encoding = model.encoding
    with torch.no_grad():
        y = model(encoding.inputs(x, model.layers[0].weight.dtype))
    right = encoding.targets.undo(y) if encoding.targets else heads.probabilities(y, encoding.head)
    session = onnxruntime.InferenceSession(run / "model.onnx")
    name = "targets" if encoding.targets else "probabilities"
    (found,) = session.run([name], {"x": pairs(x).numpy()})
    np.testing.assert_allclose(found, pairs(right), rtol=1e-4, atol=1e-5)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    assert labels == list(encoding.labels)
    assert b"cplx_mlp/" not in (run / "model.onnx").read_bytes()


def test_nothing_is_overwritten_unasked(trained, refusal):
    run = trained(*CASES["complex classes"])
    (run / "model.onnx").write_text("mine")
    assert "--overwrite" in refusal("export", run)
    assert "input" in refusal("export", run, "--out", run / "model.safetensors", "--overwrite")
    assert (run / "model.onnx").read_text() == "mine"


def test_a_model_with_no_scaling_is_refused(refusal, tmp_path):
    MLP([4, 3]).save(tmp_path / "bare.safetensors")
    assert "not from train" in refusal("export", tmp_path / "bare.safetensors")


def test_a_missing_extra_is_named_with_its_command(refusal, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "onnxscript; install with: pip install 'cplx-kernels[onnx]'" in refusal(
        "export", tmp_path
    )
