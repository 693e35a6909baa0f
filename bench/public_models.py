"""Public models that write their own complex layers, loaded from copies of their repositories."""

import ast
import json
import sys
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn

Built = tuple[nn.Module, tuple[Any, ...]]
#: For each model: its repository on GitHub, and what builds it from a copy of that.
MODELS: dict[str, tuple[str, Callable[[Path], Built]]] = {}


def model(name: str, repository: str) -> Callable[[Callable[[Path], Built]], None]:
    return lambda build: MODELS.update({name: (repository, build)})


def copies_in(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    """Where each model's repository is. One that is missing is named, and left out."""
    roots = {name: folder / MODELS[name][0].partition("/")[2] for name in names}
    for name, root in roots.items():
        if not root.is_dir():
            print(f"{name} is left out: clone github.com/{MODELS[name][0]} into {root}")
    return {name: root for name, root in roots.items() if root.is_dir()}


def loaded(*files: Path) -> types.ModuleType:
    """Runs the files as one module, without the imports that fail.

    So a model needs neither its repository's other files nor the packages that only training uses.
    """
    module = sys.modules[f"public_{files[-1].stem}"] = types.ModuleType(f"public_{files[-1].stem}")
    for file in files:
        for statement in ast.parse(file.read_text("utf-8")).body:
            code = compile(ast.Module([statement], []), str(file), "exec", dont_inherit=True)
            try:
                exec(code, vars(module))
            except (ImportError, NameError):
                continue
    return module


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.complex64)


@model("DCCRN", "huyanxin/DeepComplexCRN")
def _(root: Path) -> Built:
    code = loaded(*(root / f"{name}.py" for name in ("conv_stft", "complexnn", "dc_crn")))
    code.show_model = code.show_params = lambda network: None
    widths = [32, 64, 128, 256, 256, 256]
    network = code.DCCRN(rnn_units=256, masking_mode="E", use_clstm=True, kernel_num=widths)
    return network, (0.1 * torch.randn(2, 16000),)


@model("DCUNet", "sp-uhh/sgmse")
def _(root: Path) -> Built:
    files = "util/registry.py", "backbones/shared.py", "backbones/dcunet.py"
    code = loaded(*(root / "sgmse" / name for name in files))
    return code.DCUNet(dcunet_architecture="DCUNet-10"), (noise(2, 2, 257, 65), torch.rand(2))


@model("STFT-discriminator", "lucidrains/audiolm-pytorch")
def _(root: Path) -> Built:
    code = loaded(root / "audiolm_pytorch/soundstream.py")
    return code.ComplexSTFTDiscriminator(channels=16), (torch.randn(1, 1, 16000),)


@model("FNO2d", "pdebench/PDEBench")
def _(root: Path) -> Built:
    network = loaded(root / "pdebench/models/fno/fno.py").FNO2d(num_channels=1)
    return network, (torch.randn(8, 128, 128, 10), torch.rand(8, 128, 128, 2))


@model("AFNO2D", "NVlabs/FourCastNet")
def _(root: Path) -> Built:
    return loaded(root / "networks/afnonet.py").AFNO2D(256), (torch.randn(2, 45, 90, 256),)


@model("S4D", "state-spaces/s4")
def _(root: Path) -> Built:
    code = loaded(root / "models/s4/s4d.py")
    code.DropoutNd = None  # It is not called without dropout.
    return code.S4D(128, d_state=64), (torch.randn(4, 128, 1024),)


@model("VarNet", "facebookresearch/fastMRI")
def _(root: Path) -> Built:
    files = ["math", "fftc", "coil_combine", "data/transforms", "models/unet", "models/varnet"]
    code = loaded(*(root / f"fastmri/{name}.py" for name in files))
    code.fastmri = code.transforms = code
    code.fft2c, code.ifft2c = code.fft2c_new, code.ifft2c_new
    network = code.VarNet(2, sens_chans=4, sens_pools=2, chans=8, pools=2)
    columns = torch.arange(128)
    mask = ((columns % 4 == 0) | ((columns - 64).abs() < 6)).view(1, 1, 1, 128, 1)
    return network, (torch.randn(1, 8, 128, 128, 2) * mask, mask)


@model("DCUnet-16", "chanil1218/DCUnet.pytorch")
def _(root: Path) -> Built:
    code = loaded(root / "models/unet.py")
    code.dcnn = loaded(root / "models/layers/complexnn.py")
    network = code.Unet(json.loads((root / "exp/unet16.json").read_text())["model"])
    return network, (torch.randn(2, 1, 257, 65), torch.randn(2, 1, 257, 65))


@model("F-FNO", "alasdairtran/fourierflow")
def _(root: Path) -> Built:
    files = "linear.py", "feedforward.py", "factorized_fno/grid_2d.py"
    code = loaded(*(root / "fourierflow/modules" / name for name in files))
    return code.FNOFactorized2DBlock(16, 64, input_dim=3), (torch.randn(8, 64, 64, 3),)


@model("FreTS", "aikunyi/FreTS")
def _(root: Path) -> Built:
    sizes = types.SimpleNamespace(seq_len=96, pred_len=96, enc_in=21, channel_independence="1")
    return loaded(root / "models/FreTS.py").Model(sizes), (torch.randn(16, 96, 21),)


@model("FITS", "VEWOXIC/FITS")
def _(root: Path) -> Built:
    sizes = types.SimpleNamespace(
        seq_len=720, pred_len=96, enc_in=21, cut_freq=72, individual=False
    )
    return loaded(root / "models/FITS.py").Model(sizes), (torch.randn(64, 720, 21),)


@model("GlobalFilter", "raoyongming/GFNet")
def _(root: Path) -> Built:
    x = torch.randn(32, 196, 384, requires_grad=True)
    return loaded(root / "gfnet.py").GlobalFilter(384), (x,)


@model("FourierBlock", "MAZiqing/FEDformer")
def _(root: Path) -> Built:
    code = loaded(root / "layers/FourierCorrelation.py")
    q = torch.randn(32, 96, 8, 64, requires_grad=True)
    return code.FourierBlock(512, 512, 96, 32, "low"), (q, None, None, None)
