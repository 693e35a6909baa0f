"""Writes the files of a release: `python tests/released/make.py`, with that release installed.

They go in a new folder beside this file, named by the version, and are never written again.
"""

import json
import shutil
import tempfile
from pathlib import Path

import interface
import models
import torch

import cplx_kernels as ck
from cplx_mlp import MLP
from cplx_mlp.cli import app


def write_modules(out, x):
    zoo = models.zoo()
    with torch.no_grad():
        for parameter in zoo.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    torch.save(zoo, out / "modules.pt")
    torch.save(zoo.state_dict(), out / "state_dict.pt")
    return {"modules": models.results(zoo, x, models.run_zoo)}


def write_optimizers(out, x):
    values = {}
    for kind in (ck.optim.Adam, ck.optim.AdamW):
        model = torch.nn.Sequential(ck.nn.Linear(4, 3, activation="modrelu"))
        optimizer = kind(model.parameters(), lr=0.05, weight_decay=0.1, amsgrad=True)
        models.train(model, optimizer, x)
        torch.save((model, optimizer, optimizer.state_dict()), out / f"{kind.__name__}.pt")
        values[kind.__name__] = models.train(model, optimizer, x)
    return values


def write_programs(out, x):
    model = models.EveryOp()
    plain = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    for name, program in {"plain": plain, "decomposed": plain.run_decompositions()}.items():
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # It holds paths.
        torch.export.save(program, out / f"{name}.pt2")
    return {"program": models.results(model, x[1:])}


def write_mlps(out, x):
    mlps = {
        "modrelu": MLP([4, 3, 2], ck.nn.ModReLU(3, -0.1), output="abs2"),
        "double": MLP([4, 3, 2], ck.nn.Gabor(2.0, 0.5), bias=False, dtype=torch.complex128),
        "twin": MLP([4, 3, 2], ck.nn.LeakyReLU(0.2), dtype=torch.float32),
    }
    for name, mlp in mlps.items():
        mlp.save(out / f"{name}.safetensors")
    return {
        name: models.results(mlp, x.real.to(mlp.layers[0].weight.dtype))
        for name, mlp in mlps.items()
    }


def write_runs(out):
    def run(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)

    run("train", "--hidden", 4, "--epochs", 2, "--device", "cpu", "--out", out / "run")
    with tempfile.TemporaryDirectory() as scratch:
        run(*models.STUDY, "--out", scratch)
        shutil.copytree(Path(scratch, "runs"), out / "study" / "runs")
        shutil.copy(Path(scratch, "results.csv"), out / "study")
    mlp = MLP.load(out / "run" / "model.safetensors")
    raw = torch.randn(6, 25, dtype=torch.complex64)
    logits = mlp(mlp.encoding.inputs(raw, torch.complex64)).detach()
    return {"run": (raw, logits, mlp.encoding.labels)}


def main():
    out = Path(__file__).parent / ck.__version__
    out.mkdir()
    torch.manual_seed(0)
    x = 0.5 * torch.randn(4, 4, 4, dtype=torch.complex64)
    values = {"x": x, "torch": str(torch.__version__)}
    for write in (write_modules, write_optimizers, write_programs, write_mlps):
        values |= write(out, x)
    torch.save(values | write_runs(out), out / "values.pt")
    lines = [f"{json.dumps(k)}: {json.dumps(facts)}" for k, facts in interface.describe().items()]
    (out / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
