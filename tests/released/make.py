"""Writes the files of a release: `python tests/released/make.py`, with that release installed.

They go in a new folder beside this file, named by the version, and are never written again.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import interface
import models
import models_0_2
import numpy as np
import torch

import cplx_kernels as ck
from cplx_mlp import MLP
from cplx_mlp.cli import app


def shake(model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))


def export(model, x, out, prefix=""):
    plain = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    for name, program in {"plain": plain, "decomposed": plain.run_decompositions()}.items():
        for part in program.graph_module.modules():
            for node in part.graph.nodes:
                node.meta.pop("stack_trace", None)  # It holds paths.
        torch.export.save(program, out / f"{prefix}{name}.pt2")


def run(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def write_modules(out, x):
    zoo = models.zoo()
    shake(zoo)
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
    export(model, x, out)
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
    with tempfile.TemporaryDirectory() as scratch:
        run("train", "--hidden", 4, "--epochs", 2, "--device", "cpu", "--out", f"{scratch}/run")
        shutil.copytree(Path(scratch, "run"), out / "run", ignore=shutil.ignore_patterns("*.png"))
        run(*models.STUDY, "--out", scratch)
        shutil.copytree(Path(scratch, "runs"), out / "study" / "runs")
        shutil.copy(Path(scratch, "results.csv"), out / "study")
    mlp = MLP.load(out / "run" / "model.safetensors")
    raw = torch.randn(6, 25, dtype=torch.complex64)
    logits = mlp(mlp.encoding.inputs(raw, torch.complex64)).detach()
    return {"run": (raw, logits, mlp.encoding.labels)}


def write_layers(out, x):
    model = models_0_2.AllLayers()
    shake(model)
    model(x)  # moves the running statistics
    torch.save((model.layers, model.attention), out / "layers.pt")
    torch.save(model.state_dict(), out / "layers_state_dict.pt")
    values = {"layers in training": models.results(model, x, models_0_2.run_all)}
    export(model.eval(), x, out, "layers_")
    return values | {"layers in evaluation": models.results(model, x[1:], models_0_2.run_all)}


def write_wrapped(out, x):
    torch.save(models_0_2.functions(), out / "functions.pt")
    wrapped = {"accelerated": models_0_2.accelerated(), "traced": models_0_2.traced()}
    for name, model in wrapped.items():
        torch.save(model, out / f"{name}.pt")
    return {name: models.results(model, x) for name, model in wrapped.items()}


def write_regression(out, x):
    raw = torch.randn(200, 3, dtype=torch.complex64)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        np.savez("data.npz", x=raw, y=100 + raw[:, :2] * (2 - 1j))
        run("train", "--data", "data.npz", "--hidden", 4, "--epochs", 2, "--out", "run")
        run("predict", "run", "--data", "data.npz", "--out", "predicted.csv")
        run(*models_0_2.COMPARE, "--out", "compared")
        (out / "regression").mkdir()
        for name in ("run/model.safetensors", "run/metrics.json", "compared/comparison.json"):
            shutil.copy(name, out / "regression")
        predicted = np.loadtxt("predicted.csv", delimiter=",", skiprows=1)
    return {"regression": (raw[:8].clone(), torch.tensor(predicted[:8]))}


def main():
    out = Path(__file__).resolve().parent / ck.__version__
    out.mkdir()
    torch.manual_seed(0)
    x = 0.5 * torch.randn(4, 4, 4, dtype=torch.complex64)
    values = {"x": x, "torch": str(torch.__version__)}
    writers = write_modules, write_optimizers, write_programs, write_mlps
    for write in (*writers, write_layers, write_wrapped, write_regression):
        values |= write(out, x)
    torch.save(values | write_runs(out), out / "values.pt")
    lines = [f"{json.dumps(k)}: {json.dumps(facts)}" for k, facts in interface.describe().items()]
    (out / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
