"""The two convolutional examples, at sizes that only show that they learn."""

import math
import os

import pytest
import torch
from PIL import Image
from scipy.io import wavfile

from tests.examples.test_examples import EXAMPLES, run


@pytest.fixture(autouse=True)
def _beside_the_scripts(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.mark.skipif(not os.environ.get("CPLX_TEST_DATA"), reason="CPLX_TEST_DATA is not set")
def test_the_residual_network_learns_digits_from_their_spectra(tmp_path):
    sizes = ["--samples", 1280, "--epochs", 3, "--width", 4, "--turns", 1]
    folder, plot = os.environ["CPLX_TEST_DATA"], tmp_path / "plot.png"
    assert run("fourier_mnist", "--data-dir", folder, *sizes, "--plot", plot)["test"] > 0.6
    assert Image.open(plot).format == "PNG"


def write_tones(tmp_path):
    for speaker, count in {"a": 32, "b": 2, "c": 2}.items():
        for index in range(count):
            phase = math.pi * (0.05 + 0.2 * torch.rand(())) * torch.arange(4000 + 20 * index)
            samples = (8000 * phase.sin()).short().numpy()
            wavfile.write(tmp_path / f"0_{speaker}_{index}.wav", 8000, samples)


def test_the_unet_and_the_wiener_filter_clean_up_tones(tmp_path):
    write_tones(tmp_path)
    sizes, plot = ["--epochs", 15, "--width", 4, "--turns", 1], tmp_path / "plot.png"
    gains = run("speech_unet", tmp_path, *sizes, "--plot", plot)
    assert gains["U-Net"] > 3
    assert gains["Wiener"] > 6
    assert Image.open(plot).format == "PNG"


def test_the_causal_enhancer_learns_and_streams_what_it_gives_offline(tmp_path):
    write_tones(tmp_path)
    found = run("speech_stream", tmp_path, "--epochs", 15, "--out", tmp_path / "enhancer.onnx")
    assert found["gain"] > 3
    assert found["error"] < 1e-4


def test_a_folder_without_recordings_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run("speech_unet", tmp_path)
    assert "three speakers" in capsys.readouterr().err
