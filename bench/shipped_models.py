"""Exports whole models by `ck.to_real`, and checks them in onnxruntime at another batch size."""

import argparse
import importlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.utils._pytree import tree_leaves

import cplx_kernels as ck
from bench import real_models, stored
from bench.public_models import MODELS, copies_in, noise
from cplx_kernels._graph.notes import summary

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))


def pairs(x: Tensor) -> Tensor:
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def session_of(program: ExportedProgram) -> onnxruntime.InferenceSession:
    exported: Any = torch.onnx.export(program, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), options)


def resized(inputs: tuple[Any, ...], batch: int) -> tuple[Any, ...]:
    """Fresh values of the same scale. A mask is kept."""

    def fresh(x: Tensor) -> Tensor:
        x = x.detach()[:1].expand(batch, *x.shape[1:]).contiguous()
        return x if x.dtype == torch.bool else torch.randn_like(x) * x.abs().mean()

    return tuple(x if x is None else fresh(x) for x in inputs)


@torch.no_grad()
def error_of(model: torch.nn.Module, inputs: tuple[Any, ...]) -> float | str:
    """The worst element's, as a share of the largest of its output."""
    for parameter in model.parameters():
        if not parameter.any():  # A layer that starts at zero would hide all before it.
            parameter.normal_(std=0.05)
    model.train()(*resized(inputs, 2))
    shapes = tuple(x if x is None else {0: Dim.AUTO} for x in inputs)
    example, given = resized(inputs, 2), resized(inputs, 3)
    try:
        program = ck.to_real(model.eval(), example, dynamic_shapes=shapes)
    except Exception:
        try:
            torch.export.export(model, example, dynamic_shapes=shapes)
        except Exception as error:
            return f"`torch.export` fails: {summary(error).partition(':')[0]}"
        raise
    session = session_of(program)
    arrays = [pairs(x).numpy() for x in given if x is not None]
    names = [each.name for each in session.get_inputs()]
    found = session.run(None, dict(zip(names, arrays, strict=True)))
    right = [pairs(y) for y in tree_leaves(model(*given)) if y is not None]
    return max(
        float((torch.from_numpy(a) - b).abs().max() / b.abs().max())
        for a, b in zip(found, right, strict=True)
    )


EXAMPLES: dict[str, Callable[[Any], tuple[Any, Tensor]]] = {
    "fno_layer": lambda code: (code.FusedSpectralConv(8, 4), torch.randn(1, 8, 16, 16)),
    "fourier_mnist": lambda code: (code.network(8), noise(1, 1, 28, 28)),
    "helmholtz_pinn": lambda code: (code.fused_network([2, 64, 64, 1]), torch.rand(1, 2)),
    "power_amplifier": lambda code: (code.Recurrent(), noise(1, 200, 1)),
    "speech_stream": lambda code: (code.Enhancer(), noise(1, 9, 129)),
    "speech_unet": lambda code: (code.UNet(8), noise(1, 129, 33)),
    "wire_image": lambda code: (code.fused_wire(32), torch.rand(1, 2)),
}


def example(name: str) -> tuple[Any, Tensor]:
    return EXAMPLES[name](importlib.import_module(name))


def rows(builders: dict[str, Callable[[], Any]]) -> Iterator[stored.Row]:
    for name, build in builders.items():
        torch.manual_seed(0)
        model, inputs = build()
        yield name, error_of(model, inputs if isinstance(inputs, tuple) else (inputs,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "copies", type=Path, help="folder with a clone of each repository. Their code is run"
    )
    parser.add_argument("--model", action="append", help="default: all")
    parser.add_argument("--out", type=Path, help="a JSON file for the errors")
    options = parser.parse_args()
    roots = copies_in(options.copies, MODELS)
    builders = {f"{name}.py": partial(example, name) for name in EXAMPLES} | real_models.MODELS
    builders |= {name: partial(MODELS[name][1], root) for name, root in roots.items()}
    chosen = {name: builders[name] for name in options.model or builders}
    stored.save(options.out, {"Model": "", "Error": "{:.0e}"}, rows(chosen))


if __name__ == "__main__":
    main()
