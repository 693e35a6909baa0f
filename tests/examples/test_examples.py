import os
import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]([*map(str, arguments)])


@pytest.mark.skipif(not os.environ.get("CPLX_TEST_DATA"), reason="CPLX_TEST_DATA is not set")
def test_the_amplifier_model_reaches_the_memory_polynomial(tmp_path):
    folder = Path(os.environ["CPLX_TEST_DATA"], "opendpd", "DPA_200MHz")
    nmse = run("power_amplifier", folder, "--steps", 200, "--plot", tmp_path / "plot.png")
    assert nmse["linear"] == pytest.approx(-25.6, abs=0.05)
    assert nmse["memory polynomial"] == pytest.approx(-31.5, abs=0.05)
    assert nmse["complex MLP"] <= -31.5
    assert nmse["recurrent network"] < nmse["linear"]
    assert Image.open(tmp_path / "plot.png").format == "PNG"


def test_both_gabor_networks_fit_the_image_equally_well(tmp_path):
    sizes = ["--size", 24, "--width", 48, "--steps", 100]
    psnr = run("wire_image", *sizes, "--plot", tmp_path / "plot.png")
    assert psnr["cplx_kernels"] > 25
    assert psnr["cplx_kernels"] == pytest.approx(psnr["torch"], abs=0.5)
    assert Image.open(tmp_path / "plot.png").format == "PNG"


def test_both_pinns_approach_the_exact_wave(tmp_path):
    sizes = ["--wavenumber", 1, "--width", 32, "--steps", 60, "--batch", 32]
    errors = run("helmholtz_pinn", *sizes, "--plot", tmp_path / "plot.png")
    assert errors["cplx_kernels"] < 0.2
    assert errors["cplx_kernels"] == pytest.approx(errors["torch"], rel=0.05)
    assert Image.open(tmp_path / "plot.png").format == "PNG"


def test_the_spectral_layers_agree(capsys):
    # The example itself compares outputs and gradients before it times anything.
    run("fno_layer", "--batch", 3, "--channels", 5, "--grid", 13, "--modes", 4, "--turns", 1)
    assert re.search(r"product: .*x\nwhole layer: .*x\n", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("power_amplifier", EXAMPLES), "no train_input.csv"), (("fno_layer", "--grid", 8), "only 4")],
)
def test_bad_arguments(capsys, arguments, message):
    with pytest.raises(SystemExit):
        run(*arguments)
    assert message in capsys.readouterr().err
