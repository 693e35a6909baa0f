"""`cplx-mlp export`"""

from pathlib import Path
from typing import Annotated

import typer

from cplx_mlp import shipping
from cplx_mlp.cli import options, outputs
from cplx_mlp.files import write_whole
from cplx_mlp.model import MLP


def export(
    model: options.Model,
    out: Annotated[
        Path | None, typer.Option(help="The file to write.", show_default="beside the model")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a trained model as ONNX, with its scaling inside and its labels in the metadata.

    It takes unscaled samples, and gives each class's probability or a regression's targets. Complex
    values have a last axis of 2.
    """
    shipping.check_installed()
    path = outputs.model_file(model)
    network = MLP.load(path)
    if network.encoding is None:
        raise ValueError(f"{path} has no input scaling or label names: it is not from train")
    out = out or path.with_suffix(".onnx")
    outputs.check_file(out, [path], overwrite)
    write_whole(out, shipping.to_onnx(network, network.encoding), overwrite=overwrite)
    typer.echo(f"wrote {out}", err=True)
